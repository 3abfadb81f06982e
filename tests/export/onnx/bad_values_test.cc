// Well-formed models that meet hostile values, in the interpreter and in a plan.
#include <sys/resource.h>

#include <limits>

#include "revenant/base/text.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::HasSubstr;

constexpr Budget kBudget = {.memory_bytes = 64 << 20, .loop_iterations = 1000};
constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
constexpr int64_t kHighest = std::numeric_limits<int64_t>::max();
constexpr int64_t kHuge = int64_t{1} << 38;

// Caps the address space, so that a refusal that comes only after allocating fails the test.
class BadValues : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(getrlimit(RLIMIT_AS, &before_), 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
    const rlimit capped = {std::min<rlim_t>(before_.rlim_cur, 1 << 30), before_.rlim_max};
    ASSERT_EQ(setrlimit(RLIMIT_AS, &capped), 0);
#endif
  }
  void TearDown() override { setrlimit(RLIMIT_AS, &before_); }

 private:
  rlimit before_{};
};

void expect_refusal(const std::string& graph, const Tensors& inputs, const std::string& words) {
  SCOPED_TRACE(graph);
  EXPECT_THAT(error_of([&] { Interpreter(load_text(graph), kBudget).run(inputs); }),
              HasSubstr(words));
  EXPECT_THAT(error_of([&] { Session(Model(load_text(graph), {.budget = kBudget})).run(inputs); }),
              HasSubstr(words));
}

void expect_result(const std::string& graph, const Tensors& inputs, const Tensor& expected) {
  SCOPED_TRACE(graph);
  expect_close(Interpreter(load_text(graph), kBudget).run(inputs)[0], expected);
  expect_close(Session(Model(load_text(graph), {.budget = kBudget})).run(inputs)[0], expected);
}

TEST_F(BadValues, IndicesOutOfRange) {
  for (const std::string call : {"Gather(x, i)", "GatherElements(x, i)", "GatherND(x, i)",
                                 "ScatterElements(x, i, one)", "ScatterND(x, i, scalar)"}) {
    for (const int64_t index : {int64_t{3}, int64_t{-4}, kLowest, kHighest}) {
      expect_refusal(
          "g (float[3] x, int64[1] i) => (float y) <float[1] one = {1}, float scalar = {1}> { y "
          "= " +
              call + " }",
          {counting({3}), longs({index}, {1})}, "out of range");
    }
  }
}

TEST_F(BadValues, SliceBoundsAreClampedAndAStepOfZeroIsRefused) {
  const std::string graph = R"(
    g (float[3] x, int64[1] from, int64[1] to, int64[1] step) => (float y) <int64[1] axes = {0}> {
      y = Slice(x, from, to, axes, step)
    })";
  const auto inputs = [](int64_t from, int64_t to, int64_t step) {
    return Tensors{counting({3}), tensor({from}), tensor({to}), tensor({step})};
  };
  expect_result(graph, inputs(kLowest, kHighest, kHighest), floats({0}, {1}));
  expect_result(graph, inputs(kHighest, kLowest, -1), floats({2, 1, 0}, {3}));
  expect_result(graph, inputs(kHighest, kLowest, kLowest), floats({2}, {1}));
  expect_refusal(graph, inputs(0, 3, 0), "step");
}

TEST_F(BadValues, LengthsAndEmptyBatches) {
  const std::string graph = R"(
    g (float[t,b,1] x, int32[b] lengths) => (float y) <float[1,1,1] w = {1}> {
      y = RNN<hidden_size=1>(x, w, w, "", lengths)
    })";
  expect_refusal(graph, {zeros({2, 1, 1}), tensor({-1})}, "is -1");
  expect_refusal(graph, {zeros({2, 1, 1}), tensor({3})}, "is 3");
  expect_result(graph, {zeros({2, 0, 1}), zeros({0}, kInt32)}, zeros({2, 1, 0, 1}));
  expect_result(graph, {zeros({0, 1, 1}), tensor({0})}, zeros({0, 1, 1, 1}));
}

TEST_F(BadValues, IntegerDivision) {
  const auto graph = [](const std::string& op) {
    return "g (int64[1] a, int64[1] b) => (int64 y) { y = " + op + "(a, b) }";
  };
  for (const std::string op : {"Div", "Mod", "Mod<fmod=1>"})
    expect_refusal(graph(op), {longs({1}, {1}), longs({0}, {1})}, "by zero");
  const Tensors overflowing = {tensor({kLowest}), longs({-1}, {1})};
  expect_result(graph("Div"), overflowing, tensor({kLowest}));
  expect_result(graph("Mod"), overflowing, longs({0}, {1}));
}

TEST_F(BadValues, LoopsThatNeverEnd) {
  for (const std::string loop : {R"(Loop("", "", x))", R"(Loop(trips, "", x))"}) {
    expect_refusal("g (float[1] x, int64 trips) => (float y) { y = " + loop + R"(
      <body = b (int64 i, bool go, float[1] v) => (bool again, float[1] next) {
        again = Identity(go)
        next = Neg(v)
      }> })",
                   {counting({1}), longs({kHighest}, {})}, "budget of 1000");
  }
  expect_refusal(R"(g (float[1] x) => (float y) { y = Loop("", "", x)
      <body = b (int64 i, bool go, float[n] v) => (bool again, float[m] next) {
        again = Identity(go)
        next = Concat<axis=0>(v, v)
      }> })",
                 {counting({1})}, "memory budget");
}

TEST_F(BadValues, ShapesThatAskForATerabyte) {
  for (const std::string body : {"y = ConstantOfShape(n)", "y = Expand(x, n)", "y = Tile(x, n)",
                                 "pads = Concat<axis=0>(n, n) y = Pad(x, pads)",
                                 "end = Squeeze(n) r = Range(zero, end, one) y = Cast<to=1>(r)"}) {
    const std::string constants = "<int64 zero = {0}, int64 one = {1}";
    expect_refusal(text("g (float[1] x, int64[1] n) => (float y) ", constants, "> { ", body, " }"),
                   {counting({1}), tensor({kHuge})}, "memory budget");
    expect_refusal(text("g (float[1] x) => (float y) ", constants, ", int64[1] n = {", kHuge,
                        "}> { ", body, " }"),
                   {counting({1})}, "memory budget");
  }
}

TEST_F(BadValues, AHugeAxisOfAnEmptyTensorTakesNoTime) {
  for (const std::string call :
       {"Softmax(x)", "Relu(x)", "Concat<axis=1>(x, x)", "MatMul(x, none)", "CumSum(x, axis)"}) {
    expect_result("g (float[n,0] x) => (float y) <float[0,0] none = {}, int64 axis = {0}> { y = " +
                      call + " }",
                  {zeros({kHuge, 0})}, zeros({kHuge, 0}));
  }
}

}  // namespace
}  // namespace revenant::onnx_test
