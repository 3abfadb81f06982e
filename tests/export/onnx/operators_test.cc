// What ONNX's own node tests leave out: older opsets, mixed dtypes and control flow.
#include <algorithm>
#include <cfloat>
#include <cmath>
#include <fstream>
#include <sstream>

#include "revenant/base/text.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(Operators, TheDocsHaveTheCurrentTable) {
  std::stringstream docs;
  docs << std::ifstream("docs/onnx.md").rdbuf();
  EXPECT_TRUE(docs.str().ends_with("\n\n" + onnx::operator_table()))
      << "Replace the table with the output of //export/onnx:print_operators";
}

TEST(Operators, AttributesOfOpset9ActAsTheLaterInputs) {
  const Program program = load_text(R"(
    g (float[2,3] x) => (float s, float p, float c, float u, float b, float r, float t, int64 i) {
      s = Slice<starts=[1], ends=[100], axes=[1]>(x)
      p = Pad<pads=[0,1,0,0], value=9.0>(x)
      c = Clip<max=3.5>(x)
      wide = Unsqueeze<axes=[0,3]>(x)
      u = Squeeze<axes=[3]>(wide)
      a, b = Split<axis=1, split=[2,1]>(x)
      r = ReduceSum<axes=[0], keepdims=0>(x)
      t, i = TopK<k=1>(x)
    })",
                                    9);
  expect_results(
      program, {counting({2, 3})},
      {floats({1, 2, 4, 5}, {2, 2}), floats({9, 0, 1, 2, 9, 3, 4, 5}, {2, 4}),
       floats({0, 1, 2, 3, 3.5, 3.5}, {2, 3}), counting({1, 2, 3}), floats({2, 5}, {2, 1}),
       floats({3, 5, 7}, {3}), floats({2, 5}, {2, 1}), longs({2, 2}, {2, 1})});
}

TEST(Operators, ClipHasFiniteDefaultBoundsBeforeOpset11) {
  const auto clipped = [](const std::string& node, int opset, DType dtype = kFloat32) {
    const Program program = load_text(
        text("g (", dtype == kFloat32 ? "float" : "double", "[3] x) => (y) { y = ", node, "(x) }"),
        opset);
    return run(round_trip(program), {floats({-INFINITY, 1, INFINITY}, {3}).to(dtype)})[0]
        .to_vector<double>();
  };
  EXPECT_THAT(clipped("Clip", 10), testing::ElementsAre(-FLT_MAX, 1, FLT_MAX));
  EXPECT_THAT(clipped("Clip<min=0.0>", 10), testing::ElementsAre(0, 1, FLT_MAX));
  EXPECT_THAT(clipped("Clip<max=0.0>", 7, kFloat64), testing::ElementsAre(-FLT_MAX, 0, 0));
  EXPECT_THAT(clipped("Clip", 11), testing::ElementsAre(-INFINITY, 1, INFINITY));
}

// `node` on the row 0, 1, 2... with `length` declared as a number, and then as a symbol.
void expect_on_row(const std::string& node, int64_t length, const std::vector<float>& expected) {
  for (const std::string& declared : {text(length), text("t")}) {
    SCOPED_TRACE(node);
    expect_results(load_text(text("g (float[1,1,", declared,
                                  "] x) => (y) <float[1,1,1] w = {1}> { y = ", node, " }")),
                   {counting({1, 1, length})}, {floats(expected, {1, 1, std::ssize(expected)})});
  }
}

// The values are ONNX Runtime 1.26's.
TEST(Operators, SamePaddingOfAPoolIsNegativeWhenTheStrideLeavesGaps) {
  const auto pool = [](const char* op, const char* side, int kernel, int stride) {
    return text(op, "auto_pad=\"SAME_", side, "\", kernel_shape=[", kernel, "], strides=[", stride,
                "]>(x)");
  };
  expect_on_row(pool("MaxPool<", "UPPER", 1, 5), 10, {2, 7});
  expect_on_row(pool("MaxPool<", "LOWER", 1, 5), 10, {1, 6});
  expect_on_row(pool("MaxPool<", "UPPER", 2, 5), 10, {2, 7});
  expect_on_row(pool("MaxPool<", "UPPER", 1, 2), 4, {0, 2});
  expect_on_row(pool("AveragePool<", "UPPER", 1, 3), 9, {1, 4, 7});
  expect_on_row(pool("AveragePool<", "LOWER", 1, 3), 9, {0, 3, 6});
  expect_on_row(pool("AveragePool<count_include_pad=1, ", "LOWER", 2, 5), 10, {1.5, 6.5});
}

TEST(Operators, SamePaddingOfAConvolutionIsNeverNegative) {
  expect_on_row(R"(Conv<auto_pad="SAME_UPPER", strides=[5]>(x, w))", 10, {0, 5});
  expect_on_row(R"(ConvTranspose<auto_pad="SAME_UPPER", strides=[3]>(x, w))", 2,
                {0, 0, 0, 1, 0, 0});
}

TEST(Operators, SoftmaxRunsOverAllLaterAxesBeforeOpset13) {
  const std::string graph = "g (float[n,2,4] x) => (float y) { y = Softmax<axis=1>(x) }";
  expect_results(load_text(graph, 11), {zeros({3, 2, 4})}, {full({3, 2, 4}, 0.125)});
  expect_results(load_text(graph, 13), {zeros({3, 2, 4})}, {full({3, 2, 4}, 0.5)});
}

TEST(Operators, TheHighestImportOfADomainBinds) {
  const auto expect_opset_13 = [](const std::string& bytes) {
    expect_results(load_bytes(bytes), {zeros({2, 4, 2})}, {full({2, 4, 2}, 0.5)});
  };
  // Messages that follow each other are merged, so this adds an import of "ai.onnx" to a model.
  const auto import_of = [](char version) {
    return std::string("\x42\x0b\x0a\x07") + "ai.onnx\x10" + version;
  };
  const std::string graph = "g (float[2,4,2] x) => (y) { y = Softmax(x) }";
  expect_opset_13(model_bytes(graph, 11) + import_of(13));
  expect_opset_13(model_bytes(graph, 13) + import_of(11));
  expect_opset_13(model_bytes(R"(g (float[2,4,2] x) => (y) { y = local.Soft(x) }
    <domain: "local", opset_import: ["": 11, "ai.onnx": 13, "": 12]>
    Soft (a) => (b) { b = Softmax(a) })",
                              13));
}

TEST(Operators, ReductionsTakeAxesAsAnInputFromOpset18) {
  const Tensor x = counting({2, 2});
  const Tensor expected = floats({1, 3}, {2, 1});
  const std::string as_input =
      "g (float[2,2] x) => (float y) <int64[1] axes = {1}> { y = ReduceMax(x, axes) }";
  expect_results(load_text("g (float[2,2] x) => (float y) { y = ReduceMax<axes=[1]>(x) }", 17), {x},
                 {expected});
  expect_results(load_text(as_input, 18), {x}, {expected});
  EXPECT_THAT(error_of([&] { load_text(as_input, 17); }),
              HasSubstr("at most 1 inputs in opset 17"));
}

TEST(Operators, PowKeepsTheDtypeOfItsBase) {
  expect_results(load_text("g (int32[2] x, float[2] e) => (int32 y) { y = Pow(x, e) }"),
                 {tensor({9, 2}), tensor({0.5F, 3.0F})}, {tensor({3, 8})});
}

TEST(Operators, RangeOfFloatsCanDescendOrBeEmpty) {
  const Program program =
      load_text("g (float a, float b, float d) => (float y) { y = Range(a, b, d) }");
  const auto scalar = [](float value) { return floats({value}, {}); };
  expect_results(program, {scalar(1), scalar(-0.1F), scalar(-0.5F)}, {floats({1, 0.5, 0}, {3})});
  expect_results(program, {scalar(1), scalar(0), scalar(1)}, {zeros({0})});
}

TEST(Operators, GemmBroadcastsAnyBias) {
  const Program program = load_text(R"(
    g (float[2,2] x) => (float by_column, float by_row)
      <float[2,2] w = {1,2,3,4}, float[2] c = {10,20}, float[2,1] r = {10,20}> {
      by_column = Gemm(x, w, c)
      by_row = Gemm<transB=1, beta=2.0>(x, w, r)
    })");
  expect_results(program, {floats({1, 0, 0, 1}, {2, 2})},
                 {floats({11, 22, 13, 24}, {2, 2}), floats({21, 23, 42, 44}, {2, 2})});
}

TEST(Operators, DropoutFailsRatherThanSkipTraining) {
  const Program program = load_text(
      "g (float[2] x, float ratio, bool training) => (float y) { y = Dropout(x, ratio, training) "
      "}");
  const Tensor x = counting({2});
  expect_results(program, {x, full({}, 0.5), zeros({}, kBool)}, {x});
  expect_results(program, {x, zeros({}), ones({}, kBool)}, {x});
  EXPECT_THAT(error_of([&] { run(program, {x, full({}, 0.5), ones({}, kBool)}); }),
              HasSubstr("training mode"));
}

TEST(Operators, AnErrorWhileRunningNamesTheOnnxNode) {
  const Program program =
      load_text("g (float[3] x, int64[1] i) => (float y) { [pick] y = Gather(x, i) }");
  EXPECT_THAT(error_of([&] { run(program, {counting({3}), longs({57}, {1})}); }),
              AllOf(HasSubstr("Gather 'pick'"), HasSubstr("57")));
}

TEST(ControlFlow, BranchesMayDifferInRankAndTheUntakenOneMayBeInvalid) {
  const Program program = load_text(R"(
    g (float[n] x, bool fold) => (float[?,?] y) <int64[2] square = {2,2}> {
      y = If(fold) <then_branch = t () => (float a) { a = Reshape(x, square) },
                    else_branch = e () => (float x) {}>
    })");
  expect_results(program, {counting({4}), ones({}, kBool)}, {counting({2, 2})});
  expect_results(program, {counting({3}), zeros({}, kBool)}, {counting({3})});
}

TEST(ControlFlow, ALoopStacksUntilItsConditionFails) {
  const Program program = load_text(R"(
    g (int64 most, float[1] x) => (float last, float all) <float[1] limit = {10}, bool go = {1}> {
      last, all = Loop(most, go, x) <body = b (i, c, v) => (more, twice, v) {
        twice = Add(v, v)
        more = Less(twice, limit)
      }>
    })");
  const Tensor one = ones({1});
  expect_results(program, {longs({99}, {}), one}, {full({1}, 16), floats({1, 2, 4, 8}, {4, 1})});
  expect_results(program, {longs({2}, {}), one}, {full({1}, 4), floats({1, 2}, {2, 1})});
  expect_results(program, {longs({0}, {}), one}, {one, zeros({0, 1})});
}

TEST(ControlFlow, ScanFollowsItsAxesAndDirections) {
  const Program program = load_text(R"(
    g (float[2] start, float[2,t] x) => (float total, float sums, float backwards) {
      total, sums, backwards = Scan(start, x) <num_scan_inputs=1, scan_input_axes=[-1],
          scan_input_directions=[1], scan_output_axes=[1,0], scan_output_directions=[1,0],
          body = b (s, item) => (next, next, item) { next = Add(s, item) }>
    })");
  expect_results(program, {zeros({2}), counting({2, 3})},
                 {floats({3, 12}, {2}), floats({3, 3, 2, 12, 9, 5}, {2, 3}),
                  floats({2, 5, 1, 4, 0, 3}, {3, 2})});
}

TEST(Functions, AreInlinedWithTheirAttributesAndDefaults) {
  const Program program = load_text(R"(
    g (float[2] x) => (float given, float usual) {
      given = local.Leak<slope=0.5>(x)
      usual = local.Leak(x)
    }
    <domain: "local", opset_import: ["": 16]>
    Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) })");
  expect_results(program, {floats({-4, 4}, {2})}, {floats({-2, 4}, {2}), floats({-1, 4}, {2})});
}

// One unit and one feature, so that each step can be worked out by hand.
TEST(Recurrent, RnnTakesItsActivationParametersByDirection) {
  const Program program = load_text(R"(
    g (float[t,1,1] x) => (float y) <float[2,1,1] w = {1,1}, float[2,1,1] r = {1,1}> {
      y = RNN<hidden_size=1, direction="bidirectional", activations=["Relu", "Affine"],
              activation_alpha=[0.0, 2.0], activation_beta=[0.0, 1.0]>(x, w, r)
    })");
  expect_results(program, {floats({1, 2}, {2, 1, 1})}, {floats({1, 13, 3, 5}, {2, 2, 1, 1})});
}

TEST(Recurrent, OnlyActivationsWithParametersConsumeThem) {
  // z = r = 0.25 * 1 + 0.5 and the candidate is 3 * 1, so h = (1 - 0.75) * 3.
  const Program program = load_text(R"(
    g (float[1,1,1] x, float[1,3,1] w, float[1,3,1] r) => (float h) {
      y, h = GRU<hidden_size=1, activations=["HardSigmoid", "Affine"],
                 activation_alpha=[0.25, 3.0]>(x, w, r)
    })");
  expect_results(program, {ones({1, 1, 1}), ones({1, 3, 1}), ones({1, 3, 1})},
                 {full({1, 1, 1}, 0.75)});
}

TEST(Recurrent, AnEmptySequenceEndsInZerosAsOnOnnxRuntime) {
  const Program program = load_text(R"(
    g (float[2,1,1] x, int32[2] lengths, float[2,1,1] h0) => (float h) <float[1,1,1] w = {1}> {
      y, h = RNN<hidden_size=1, layout=1, activations=["Relu"]>(x, w, w, , lengths, h0)
    })");
  expect_results(program, {ones({2, 1, 1}), tensor({1, 0}), full({2, 1, 1}, 5)},
                 {floats({6, 0}, {2, 1, 1})});
}

TEST(Recurrent, UsualActivationsThatAreSpelledOutStillTakeTheTunedKernels) {
  const Program program = load_text(R"(
    g (float[1,1,1] x, float[1,4,1] w) => (float y) {
      y = LSTM<hidden_size=1, activations=["sigmoid", "Tanh", "Tanh"]>(x, w, w)
    })");
  const auto& nodes = graph_of(program).nodes;
  const auto node = std::ranges::find(nodes, "lstm", [](const auto& n) { return n.op.label(); });
  ASSERT_NE(node, nodes.end());
  EXPECT_TRUE(node->op.as<ops::Recurrent>()->activations.empty());
}

TEST(Recurrent, HiddenSizeMustMatchTheWeights) {
  EXPECT_THAT(
      error_of([] {
        load_text(
            "g (float[1,1,1] x, float[1,1,1] w) => (float y) { y = RNN<hidden_size=2>(x, w, w) }");
      }),
      HasSubstr("hidden_size is 2, but R is [1, 1, 1]"));
}

TEST(Attention, AQueryThatSeesNoKeyGetsZeros) {
  const Program program = load_text(
      "g (float[1, 1, 2, 1] x, bool[2, 2] seen) => (float[1, 1, 2, 1] y) { y = Attention (x, x, x, "
      "seen) }",
      23);
  expect_results(program,
                 {floats({3, 4}, {1, 1, 2, 1}), tensor({false, false, false, true}, {2, 2})},
                 {floats({0, 4}, {1, 1, 2, 1})});
}

TEST(Atan, PyTorchsFormOfAtan2IsZeroAtTheOrigin) {
  const Program program = load_text(R"(
    g (float[3] y, float[3] x) => (float[3] phase, float[3] plain) <float zero = {0}, float pi = {3.14159265}> {
      slope = Div (y, x)  plain = Atan (slope)
      up = Add (plain, pi)  down = Sub (plain, pi)  is_above = Greater (y, zero)  is_left = Less (x, zero)
      turned = Where (is_above, up, down)
      phase = Where (is_left, turned, plain)
    })");
  const Tensor y = floats({0, 1, -1}, {3});
  const Tensor x = floats({0, -2, 3}, {3});
  expect_results(program, {y, x}, {atan2(y, x), atan(y / x)});
}

}  // namespace
}  // namespace revenant::onnx_test
