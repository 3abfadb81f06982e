#include "revenant/runtime/session.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

bool is_same(const Tensor& a, const Tensor& b) { return max_abs_difference(a, b) == 0; }

TEST(RandomOperators, RepeatForASeedAndMoveOnWithEachCall) {
  const Program program = load_text(R"(
    g (float[N] x) => (float[N] a, float[N] b, float[N] c, float[N] d) {
      a = RandomNormalLike (x)  b = RandomNormalLike (x)
      c = RandomUniformLike <seed = 3.0> (x)  d = RandomUniformLike <seed = 3.0> (x)
    })");
  const Tensors inputs{zeros({20})};
  checked_plan(program, inputs);
  Session session{Model(program)};
  const auto draw = [&](int64_t seed) {
    session.set_state({{"random_seed", longs({seed}, {})}});
    return session.run(inputs);
  };
  const Tensors first = draw(5);
  EXPECT_FALSE(is_same(session.run(inputs)[0], first[0]));
  EXPECT_FALSE(is_same(draw(6)[0], first[0]));
  EXPECT_TRUE(is_same(draw(5)[0], first[0]));
  EXPECT_FALSE(is_same(first[0], first[1]));
  EXPECT_TRUE(is_same(first[2], first[3]));
  session.prepare({{Dim("n", {.max = 64})}});
  expect_close(run(round_trip(program), inputs)[0], run(program, inputs)[0]);
}

TEST(RandomOperators, EachStepOfALoopDrawsItsOwn) {
  const Program program = load_text(R"(
    g (float[2, 8] x) => (float[2, 8] a, float[2, 8] b) <int64 two = {2}> {
      a = Loop (two, "") <body = body (int64 i, bool on) => (bool on, float[8] item) { item = RandomNormal <shape = [8]> () }>
      b = Scan (x) <num_scan_inputs = 1, body = body (float[8] row) => (float[8] item) { item = RandomUniformLike (row) }>
    })");
  checked_plan(program, {zeros({2, 8})});
  for (const Tensor& rows : run(program, {zeros({2, 8})}))
    EXPECT_FALSE(is_same(select(rows, 0, 0), select(rows, 0, 1)));
}

TEST(RandomOperators, HaveTheirDistributions) {
  const Tensors drawn = run(load_text(R"(
    g (float[1, 3] logits, float[N] chances) => (float[N] a, double[N] b, bool[N] c, int32[1, N] d) {
      a = RandomNormal <shape = [10000], mean = 3.0, scale = 0.5> ()
      b = RandomUniform <shape = [10000], low = -4.0, high = -2.0, dtype = 11> ()
      c = Bernoulli <dtype = 9> (chances)
      d = Multinomial <sample_size = 10000> (logits)
    })"),
                            {log(floats({1, 0, 3}, {1, 3})), full({10000}, 0.2)});
  const auto average = [](const Tensor& x) { return mean(x.to(kFloat64)).item<double>(); };
  // Each bound is about five standard errors.
  EXPECT_NEAR(average(drawn[0]), 3, 0.025);
  EXPECT_NEAR(average(pow(drawn[0] - 3, 2)), 0.25, 0.018);
  EXPECT_NEAR(average(drawn[1]), -3, 0.03);
  EXPECT_NEAR(average(drawn[2]), 0.2, 0.02);
  EXPECT_NEAR(average(eq(drawn[3], 2)), 0.75, 0.022);
  EXPECT_EQ(average(eq(drawn[3], 1)), 0);
}

}  // namespace
}  // namespace revenant::onnx_test
