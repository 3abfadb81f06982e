#include <fstream>

#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/graph/program_access.h"
#include "revenant/nn/nn.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tests/export/onnx/support.h"
#include "revenant/tests/export/onnx/traced_cases.h"

namespace revenant::onnx_test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;

std::vector<std::string> spelled(const std::vector<TensorInfo>& ports) {
  std::vector<std::string> words;
  for (const TensorInfo& port : ports) words.push_back(text(port.name, port.sizes.value()));
  return words;
}

class Traced : public testing::TestWithParam<size_t> {};

TEST_P(Traced, GivesEagersResultsOnceLoadedAgain) {
  const auto [program, samples] = traced_cases()[GetParam()].make();
  const Program loaded = round_trip(program);
  for (const Sample& sample : samples) {
    Tensors inputs;
    for (const auto& [name, input] : sample.inputs) inputs.push_back(input);
    if (sample.expected.empty()) {
      EXPECT_THROW(run(loaded, inputs), Error);
      continue;
    }
    const Tensors results = run(loaded, inputs);
    ASSERT_EQ(results.size(), sample.expected.size());
    for (size_t i = 0; i < results.size(); ++i) {
      const auto& [name, expected] = sample.expected[i];
      SCOPED_TRACE(name);
      EXPECT_EQ(loaded.outputs()[i].name, name);
      expect_close(results[i], expected);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cases, Traced, testing::Range(size_t{0}, traced_cases().size()),
                         [](const auto& info) { return traced_cases()[info.param].name; });

TEST(Saving, EachLayerIsOneNodeWithItsWeightsFolded) {
  nn::LSTM lstm(3, 4, {.num_layers = 3, .bidirectional = true});
  const Program program = trace(lstm, {Input("x", {Dim("time"), Dim("batch size"), 3})});
  EXPECT_EQ(exported_count(program, "LSTM"), 3);
  EXPECT_EQ(exported_count(program, "Split"), 0);
  const Program loaded = round_trip(program.with_metadata("rate", "16000"));
  EXPECT_EQ(spelled(loaded.inputs()), spelled(program.inputs()));
  EXPECT_EQ(spelled(loaded.outputs()), spelled(program.outputs()));
  EXPECT_THAT(loaded.metadata(), Contains(Pair("rate", "16000")));
}

TEST(Saving, AnImportedLayerIsWrittenAsItCame) {
  const Program program = load_text(R"(
    g (float[2,1,1] x) => (float y) <float[1,3,1] w = {1,2,3}, float[1,6] b = {1,2,3,4,5,6}> {
      y = GRU<hidden_size=1>(x, w, w, b)
    })");
  const onnx::GraphDef graph = onnx::export_model(program).graph;
  EXPECT_EQ(graph.nodes.at(0).op_type, "GRU");
  EXPECT_EQ(graph.nodes[0].inputs[1], graph.nodes[0].inputs[2]);
}

TEST(Saving, TiedWeightsAreWrittenOnce) {
  struct Tied : nn::Module {
    nn::Embedding& table = add("table", nn::Embedding(500, 8));
    nn::Linear& head = add("head", nn::Linear(8, 500, {.bias = false}));
    Tied() { head.weight = table.weight; }
    Tensor forward(const Tensor& tokens) { return head(table(tokens)); }
  } model;
  const auto path = scratch("tied.onnx");
  save_onnx(trace(model, {Input("tokens", {2, Dim("time")}, kInt64)}), path);
  EXPECT_LT(std::filesystem::file_size(path), 500 * 8 * sizeof(float) + 1000);
  const Tensor tokens = randint(0, 500, {2, 3});
  expect_close(run(load_onnx(path), {tokens})[0], model.forward(tokens));
}

TEST(Saving, StateBecomesAnInputAndAnOutput) {
  struct Accumulator : nn::Module {
    Tensor& total = add_buffer("total", zeros({2}));
    Tensor forward(const Tensor& x) { return total.add_(x) * 2; }
  } model;
  const Program from_zeros = round_trip(trace(model, {Input("x", {2})}));
  EXPECT_THAT(spelled(from_zeros.inputs()), ElementsAre("x[2]", "total[2]"));
  EXPECT_THAT(spelled(from_zeros.outputs()), ElementsAre("output[2]", "total_next[2]"));
  expect_close(run(from_zeros, {ones({2}), full({2}, 3)})[1], full({2}, 4));

  model.total.fill_(10);
  const Program from_ten = round_trip(trace(model, {Input("x", {2})}));
  expect_close(run(from_ten, {ones({2})})[1], full({2}, 11));
  expect_close(run(from_ten.with_state("total_next", "total"), {ones({2})})[0], full({2}, 22));
}

TEST(Saving, AStateThatStartsFromAValueKeepsItsBatchAxis) {
  const Dim batch("batch");
  const auto forward = [](const Tensor& x, const Tensor& h) {
    return NamedTensors{{"y", x + h}, {"next", h * 2}};
  };
  const Program once = round_trip(trace(forward, {Input("x", {batch, 2}), Input("h", {batch, 2})})
                                      .with_state("next", "h", ones({1, 2})));
  for (const Program& loaded : {once, round_trip(once)}) {
    const Program program = loaded.with_state("next", "h");
    EXPECT_THAT(spelled(program.states()), ElementsAre("h[batch, 2]"));
    expect_close(run(program, {ones({1, 2})})[0], full({1, 2}, 2));
    const Program wide = loaded.with_state("next", "h", full({3, 2}, 4));
    expect_close(run(wide, {ones({3, 2})})[0], full({3, 2}, 5));
  }
  // While it is only a default, it is broadcast.
  expect_results(once.with_sizes({{"x", {3, 2}}}), {ones({3, 2})},
                 {full({3, 2}, 2), full({1, 2}, 2)});
}

// A file can hold such nodes, since no rule is applied before it runs.
TEST(Saving, NodesThatBreakTheirRuleAreRefused) {
  nn::LSTM lstm(2, 3, {.proj_size = 2});
  const Program program =
      trace([&](const Tensor& x) { return relu(lstm(x).output); }, {Input("x", {4, 1, 2})});
  const auto error_after = [&](const std::function<void(graph::Graph&)>& damage) {
    graph::Graph graph = graph_of(program);
    damage(graph);
    return error_of([&] { save_onnx(make_program(graph), scratch("damaged.onnx")); });
  };
  EXPECT_THAT(error_after([](graph::Graph& graph) { graph.nodes[0].op = ops::Recurrent{}; }),
              testing::HasSubstr("only an LSTM"));
  EXPECT_THAT(error_after([](graph::Graph& graph) { graph.nodes[0].operands.resize(1); }),
              testing::HasSubstr("weight_ih is missing"));
  EXPECT_THAT(error_after([](graph::Graph& graph) {
                graph.nodes.back().results.push_back(static_cast<ValueId>(graph.values.size()));
                graph.values.emplace_back();
              }),
              testing::HasSubstr("its node has 2"));
}

TEST(Saving, ARefusalLeavesTheFileAlone) {
  const auto path = scratch("model.onnx");
  write_file(path, "precious");
  const Program writes = trace([](const Tensor& x) { return x.add_(1) * 2; }, {Input("x", {2})});
  EXPECT_THAT(error_of([&] { save_onnx(writes, path); }), HasSubstr("writes to its input 'x'"));
  const FakeMode fake;
  nn::Linear weightless(2, 2);
  EXPECT_THAT(error_of([&] { save_onnx(trace(weightless, {Input("x", {2})}), path); }),
              HasSubstr("lacks 'weight', 'bias'"));
  std::string kept;
  std::ifstream(path) >> kept;
  EXPECT_EQ(kept, "precious");
}

}  // namespace
}  // namespace revenant::onnx_test
