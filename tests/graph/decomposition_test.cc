// An op with only a decomposition must work wherever one with kernels does.
#include <cmath>
#include <fstream>
#include <iterator>

#include "revenant/export/load_model.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/export/trace.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tensor/composer.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

// (x, bias?) -> (x with its last axis reversed, mish(x) + bias). No backend or exporter knows it.
struct FlipAndMish {
  static constexpr std::string_view kName = "flip_and_mish";
  static constexpr Signature kSignature{1, 2};

  Metas infer(Operands in) const { return {2, TensorMeta::dense(in[0].dtype, in[0].sizes)}; }

  ValueIds decompose(Composer& out, const ValueIds& in) const {
    const ValueId flipped = out.add(ops::Slice{}, {in[0], out.list({-1}), out.list({INT64_MIN}),
                                                   out.list({-1}), out.list({-1})});
    const ValueId y = out.add(ops::Mish{}, {in[0]});
    return {flipped, in[1] == kAbsent ? y : out.apply(ops::Binary::Kind::kAdd, y, in[1])};
  }
};

Tensors flip_and_mish(const Tensor& x) { return dispatch(FlipAndMish{}, {&x, 1}); }

TEST(Decomposition, GivesTheFormulasValues) {
  const std::vector<double> xs = {-30, -1.5, 0, 0.25, 4, 90};
  std::vector<double> mishes;
  std::vector<double> softsigns;
  for (const double x : xs) {
    mishes.push_back(x * std::tanh(std::log1p(std::exp(x))));
    softsigns.push_back(x / (1 + std::abs(x)));
  }
  for (const DType dtype : {kFloat32, kFloat64}) {
    EXPECT_TRUE(close(mish(tensor(xs).to(dtype)), tensor(mishes).to(dtype), 1e-7));
    EXPECT_TRUE(close(softsign(tensor(xs).to(dtype)), tensor(softsigns).to(dtype), 1e-7));
  }
}

TEST(Decomposition, ThatEndsInAViewStillGivesAFreshTensor) {
  const Tensor x = randn({2, 3});
  const Tensor flipped = flip_and_mish(x)[0];
  EXPECT_TRUE(close(flipped, flip(x, {1})));
  EXPECT_TRUE(flipped.is_contiguous());
  EXPECT_FALSE(flipped.is_alias_of(x));
}

TEST(Decomposition, IsTracedPlannedPooledAndExported) {
  const Tensor x = randn({2, 3});
  const Tensors expected = {flip(x, {1}), mish(x)};
  const Program program = trace(flip_and_mish, {Input("x", x, {{0, Dim("batch")}})});
  EXPECT_EQ(program.node_count(), 1);
  EXPECT_TRUE(close(Interpreter(program).run({x}), expected));

  Session session{Model(program)};
  EXPECT_TRUE(close(session.run({x}), expected));
  int64_t flops = 0;
  for (const CallInfo& call : session.plan_info().calls) flops += call.flops;
  EXPECT_EQ(flops, 3 * x.numel());
  EXPECT_TRUE(StreamPool(Model(program), {{Dim("batch", {.max = 4}), 3}}).is_batched());

  save_onnx(program, scratch_path("decomposed.onnx"));
  EXPECT_TRUE(close(Interpreter(load_onnx(scratch_path("decomposed.onnx"))).run({x}), expected));
}

TEST(LoadModel, TellsTheFormatFromTheContent) {
  const Tensor x = randn({3});
  const Program program = trace([](const Tensor& in) { return mish(in); }, {Input("x", x)});
  save(program, scratch_path("rvn.onnx"));
  save_onnx(program, scratch_path("onnx.rvn"));
  for (const std::string& path : {scratch_path("rvn.onnx"), scratch_path("onnx.rvn")}) {
    EXPECT_TRUE(close(Interpreter(load_model(path)).run({x})[0], mish(x)));
    std::ifstream file(path, std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    EXPECT_TRUE(
        close(Interpreter(load_model(std::as_bytes(std::span(bytes)))).run({x})[0], mish(x)));
  }
  std::ofstream(scratch_path("tensors.json")) << R"({"x": [1, 2]})";
  EXPECT_TRUE(refuses([] { load_model(scratch_path("tensors.json")); },
                      {"tensors.json", "not a .rvn or ONNX model"}));
}

}  // namespace
}  // namespace revenant::test
