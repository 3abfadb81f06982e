// A program that links only some parts of the engine. Linking cannot be undone, so all that links
// anything runs in a child process.
#include "revenant/runtime/parts.h"

#include <fstream>
#include <map>
#include <sstream>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "revenant/base/text.h"
#include "revenant/export/control_flow.h"
#include "revenant/export/load_model.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/graph/program_access.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/streaming.h"

namespace revenant {
namespace {

using ::testing::ElementsAre;
using Function = std::function<Tensor(const Tensor&)>;

std::string path(const std::string& name) { return testing::TempDir() + "/parts_" + name; }

std::string contents(const std::string& name) {
  std::ostringstream all;
  all << std::ifstream(path(name), std::ios::binary).rdbuf();
  return all.str();
}

void in_child(const std::function<void()>& action) {
  EXPECT_EXIT((action(), std::_Exit(0)), testing::ExitedWithCode(0), "");
}

Tensor input() { return sin(reshape(arange(0, 384), {2, 8, 24})); }

Tensor weights(const Shape& sizes) { return cos(reshape(arange(0, product(sizes)), sizes)) / 4; }

Tensor indices(const Tensor& x) { return (abs(x) * 7).to(kInt64); }

template <typename Layer>
Function through_layer(DType dtype = kFloat32) {
  const auto layer = std::make_shared<Layer>(24, 16);
  layer->to(dtype);
  return [=](const Tensor& x) { return (*layer)(x.to(dtype)).output; };
}

// One for each public function that needs a kernel of its own, and for each pass that is optional.
const std::map<std::string, Function>& functions() {
  static const std::map<std::string, Function> kFunctions{
      {"argmax", [](const Tensor& x) { return argmax(x, 1); }},
      {"atan2", [](const Tensor& x) { return atan2(mish(x), softsign(x + 1)); }},
      {"batch_norm", [](const Tensor& x) { return batch_norm(x, weights({8}), weights({8}) + 1); }},
      {"conv", [](const Tensor& x) { return relu(conv(x, weights({4, 8, 3}))); }},
      {"conv_transpose", [](const Tensor& x) { return conv_transpose(x, weights({8, 4, 3})); }},
      {"cumsum", [](const Tensor& x) { return cumsum(x, 1); }},
      {"einsum", [](const Tensor& x) { return einsum("abc,abd->cd", {x, x}); }},
      {"embedding",
       [](const Tensor& x) {
         return linear(embedding(indices(x), weights({8, 3})), weights({2, 3}));
       }},
      {"float64_lstm", through_layer<nn::LSTM>(kFloat64)},
      {"gather", [](const Tensor& x) { return gather(x, 1, indices(x)); }},
      {"group_norm", [](const Tensor& x) { return group_norm(x, 2, weights({8})); }},
      {"gru", through_layer<nn::GRU>()},
      {"index_select",
       [](const Tensor& x) { return index_select(x, 1, tensor<int64_t>({3, 0, 1})); }},
      {"instance_norm", [](const Tensor& x) { return instance_norm(x); }},
      {"interpolate",
       [](const Tensor& x) {
         return interpolate(x, {.size = {Dim(31)}, .mode = Interpolation::kLinear});
       }},
      {"istft", [](const Tensor& x) { return istft(stft(flatten(x), 16), 16); }},
      {"layer_norm", [](const Tensor& x) { return layer_norm(x, {24}); }},
      {"lstm", through_layer<nn::LSTM>()},
      {"matmul", [](const Tensor& x) { return matmul(x, weights({24, 2})); }},
      {"one_hot",
       [](const Tensor& x) {
         return matmul(eq(unsqueeze(indices(x), -1), arange(0, 8)).to(kFloat32), weights({8, 5}));
       }},
      {"pool", [](const Tensor& x) { return max_pool(x, {2}) + adaptive_avg_pool(x, {1}); }},
      {"quantize",
       [](const Tensor& x) {
         return dequantize(quantize(x, full({}, 0.1), zeros({}, kInt8)), full({}, 0.1));
       }},
      {"quantized_linear",
       [](const Tensor& x) {
         return quantized_linear(x, (weights({5, 24}) * 99).to(kInt8), full({5}, 0.1));
       }},
      {"rfft", [](const Tensor& x) { return rfft(x); }},
      {"rnn", through_layer<nn::RNN>()},
      {"scan",
       [](const Tensor& x) {
         const auto cell = [](const Tensors& h, const Tensors& item) {
           return LoopValues{
               {tanh(linear(item[0], weights({4, 24})) + linear(h[0], weights({4, 4})))}};
         };
         return scan(cell, {zeros({8, 4})}, {x}).carried[0];
       }},
      {"scatter", [](const Tensor& x) { return scatter(x, 1, indices(x), x); }},
      {"softmax", [](const Tensor& x) { return softmax(x, 1); }},
      {"spelled_layer_norm",
       [](const Tensor& x) {
         const Tensor centred = x - mean(x, {2}, true);
         return centred / sqrt(mean(centred * centred, {2}, true) + 1e-5);
       }},
      {"topk", [](const Tensor& x) { return topk(x, 2).values; }},
  };
  return kFunctions;
}

// The exact results, and the calls that gave them.
std::string behaviour_of(const Program& program) {
  Session session{Model(program)};
  std::string seen = text(session.run({input()})[0].to(kFloat64).to_vector<double>());
  for (const CallInfo& call : session.plan_info().calls) seen += call.op + "\n";
  if (!streaming_info(program))
    seen += text(Interpreter(program).run({input()})[0].to(kFloat64).to_vector<double>());
  return seen;
}

// Does as revenant_model does. Gives the parts.
std::vector<std::string> expect_same_with_its_own_parts(const std::function<Program()>& make) {
  in_child([&] {
    const Program program = make();
    save(program, path("model.rvn"));
    std::ofstream(path("whole")) << behaviour_of(program);
    std::ofstream names(path("names"));
    for (const parts::Part* part : parts::needed_by(graph_of(program)))
      names << part->function << ' ';
  });
  std::istringstream names(contents("names"));
  const std::vector<std::string> needed{std::istream_iterator<std::string>(names), {}};
  in_child([&] {
    for (const parts::Part& part : parts::all()) {
      if (std::ranges::count(needed, part.function) > 0) part.link();
    }
    const std::string bytes = contents("model.rvn");
    std::ofstream(path("partial"))
        << behaviour_of(internal::load_linked(std::as_bytes(std::span(bytes))));
  });
  EXPECT_EQ(contents("partial"), contents("whole"));
  return needed;
}

Program traced(const std::string& name) {
  return trace(functions().at(name), {Input("x", input())});
}

TEST(Parts, EachFunctionLinksItsOwnKernels) {
  for (const auto& [name, function] : functions()) {
    SCOPED_TRACE(name);
    in_child([&] { function(input()); });
  }
}

TEST(Parts, ThoseThatAModelNeedsRunItAsAllDo) {
  for (const auto& [name, function] : functions()) {
    SCOPED_TRACE(name);
    expect_same_with_its_own_parts([&] { return traced(name); });
  }
  expect_same_with_its_own_parts([] {
    const Program offline =
        trace(functions().at("conv"), {Input("x", input(), {{2, Dim("time")}})});
    return streaming(offline, "x", 2);
  });
}

TEST(Parts, AModelNeedsNoOthers) {
  EXPECT_THAT(expect_same_with_its_own_parts([] { return traced("gru"); }),
              ElementsAre("link_basics", "link_gru"));
  EXPECT_THAT(expect_same_with_its_own_parts([] { return traced("conv"); }),
              ElementsAre("link_basics", "link_convolutions"));
}

TEST(Parts, AFileThatIsOpenedLinksThemAll) {
  expect_same_with_its_own_parts([] { return traced("scan"); });
  const auto load_without_linking = [] {
    const std::string bytes = contents("model.rvn");
    internal::load_linked(std::as_bytes(std::span(bytes)));
  };
  EXPECT_THROW(load_without_linking(), Error);
  in_child([] { std::ofstream(path("loaded")) << behaviour_of(load_model(path("model.rvn"))); });
  EXPECT_EQ(contents("loaded"), contents("whole"));
}

}  // namespace
}  // namespace revenant
