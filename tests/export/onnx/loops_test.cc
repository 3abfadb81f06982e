// Loops as converters write them. The interpreter runs the graph as it came, so it is the
// reference.
#include "revenant/base/text.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

// tf2onnx's form: an int32 counter, comparisons in floats, and weights that are carried unchanged.
// `cell` makes next_h and next_c from xt, h and c, by the weights w [3, n], r [2, n] and b [n].
Program keras_layer(const std::string& cell, int width) {
  const std::string n = std::to_string(width);
  return with_random_constants(load_text(R"(
    g (float[B, T, 3] x, float[B, 2] h0, float[B, 2] c0, float[3, )" +
                                         n + "] w0, float[2, " + n + "] r, float[" + n + R"(] b)
        => (float[B, T, 2] y, float[B, 2] last) <int32 zero = {0}, int32 one = {1}, int64 first = {0}, float unit = {1}, float none = {0}> {
      steps = Transpose <perm = [1, 0, 2]> (x)
      sizes = Shape (steps)
      small = Cast <to = 6> (sizes)
      length = Gather (small, first)
      length_f = Cast <to = 1> (length)
      starts = Less (none, length_f)
      count, last, last_c, same_length, same_w, stacked = Loop ("", starts, zero, h0, c0, length, w0) <body = body
          (int64 i, bool on, int32 t, float[B, 2] h, float[B, 2] c, int32 limit, float[3, N] w)
          => (bool goes_on, int32 next_t, float[B, 2] next_h, float[B, 2] next_c, int32 limit, float[3, N] w, float[B, 2] item) {
        xt = Gather (steps, t)
        next_t = Add (t, one)
        t_f = Cast <to = 1> (next_t)
        limit_f = Cast <to = 1> (limit)
        goes_on = Less (t_f, limit_f)
        of_x = MatMul (xt, w)
        of_h = MatMul (h, r)
        biased = Add (of_x, b)
        )" + cell + R"(
        item = Identity (next_h)
      }>
      y = Transpose <perm = [1, 0, 2]> (stacked)
    })"),
                               {"w0", "r", "b"});
}

constexpr const char* kLstmGates = R"(
  sums = Add (biased, of_h)
  si, sf, sg, so = Split <axis = 1, num_outputs = 4> (sums)
  gi = Sigmoid (si)  gf = Sigmoid (sf)  gg = Tanh (sg)  go = Sigmoid (so)
  kept = Mul (gf, c)  added = Mul (gi, gg)  new_c = Add (kept, added)
  squashed = Tanh (new_c)  new_h = Mul (go, squashed))";

constexpr const char* kGruGates = R"(
  xz, xr, xn = Split <axis = -1, num_outputs = 3> (biased)
  hz, hr, hn = Split <axis = -1, num_outputs = 3> (of_h)
  sz = Add (xz, hz)  z = Sigmoid (sz)  sr = Add (xr, hr)  reset = Sigmoid (sr)
  held = Mul (reset, hn)  sn = Add (xn, held)  n = Tanh (sn)
  next_c = Identity (c)  rest = Sub (unit, z))";

std::string plan_of(const Program& program) {
  std::string ops;
  for (const int64_t length : {0, 1, 7})
    ops = checked_plan(program, {randn({3, length, 3}), randn({3, 2}), randn({3, 2})});
  // A step of any length, and a pool, need no interpreter either.
  Session(Model(program)).prepare({{1, Dim("time", {.max = 40}), 3}, {1, 2}, {1, 2}});
  const Dim batch("batch", {.max = 4});
  EXPECT_TRUE(StreamPool(Model(program), {{batch, 5, 3}, {batch, 2}, {batch, 2}}).is_batched());
  return ops;
}

TEST(KerasLoop, AnOrdinaryCellBecomesItsLayer) {
  const auto is_layer = [](const std::string& name) {
    return AllOf(HasSubstr(name), Not(HasSubstr("scan")));
  };
  EXPECT_THAT(
      plan_of(keras_layer("s = Add (biased, of_h) next_h = Tanh (s) next_c = Identity (c)", 2)),
      is_layer("rnn"));
  EXPECT_THAT(
      plan_of(keras_layer("s = Add (of_h, biased) next_h = Relu (s) next_c = Identity (c)", 2)),
      is_layer("rnn"));
  EXPECT_THAT(
      plan_of(keras_layer(
          std::string(kLstmGates) + " next_h = Identity (new_h) next_c = Identity (new_c)", 8)),
      is_layer("lstm"));
  for (const std::string blend : {" p = Mul (z, h) q = Mul (rest, n) next_h = Add (p, q)",
                                  " p = Mul (n, z) q = Mul (h, rest) next_h = Add (q, p)",
                                  " p = Sub (h, n) q = Mul (z, p) next_h = Add (n, q)"})
    EXPECT_THAT(plan_of(keras_layer(kGruGates + blend, 6)), is_layer("gru")) << blend;
}

TEST(KerasLoop, ACellThatOnlyLooksOrdinaryStaysALoop) {
  for (const std::string blend : {" p = Mul (z, h) q = Mul (z, n) next_h = Add (p, q)",
                                  " p = Sub (n, h) q = Mul (z, p) next_h = Add (n, q)",
                                  " p = Mul (reset, h) q = Mul (rest, n) next_h = Add (p, q)"})
    EXPECT_THAT(plan_of(keras_layer(kGruGates + blend, 6)),
                AllOf(HasSubstr("scan"), Not(HasSubstr("gru"))))
        << blend;
}

TEST(KerasLoop, AMaskedCellHasItsInputProductsDoneAtOnce) {
  const std::string masked = std::string(kLstmGates) + R"(
    columns = Constant <value_ints = [1]> ()
    total = ReduceSum (xt, columns)  is_on = Less (none, total)
    next_h = Where (is_on, new_h, h)  next_c = Where (is_on, new_c, c))";
  EXPECT_THAT(plan_of(keras_layer(masked, 8)),
              AllOf(HasSubstr("linear"), HasSubstr("less"), HasSubstr("scan")));
}

// `i < n` is tested only after the first iteration, unless the loop starts with a test of its own.
TEST(WhileLoop, RunsAsOftenAsItsTestsSay) {
  for (const std::string first : {"Less (start, n)", "Less (two, n)", "Identity (yes)"}) {
    for (const std::string tested : {"i", "k", "next_k"}) {
      const Program program = load_text(text(R"(
        g (float[T] x) => (int64[N] y, int64 end) <int64 start = {1}, int64 one = {1}, int64 two = {2}, int64 most = {5}, bool yes = {1}> {
          n = Size (x)
          starts = )",
                                             first, R"(
          end, y = Loop (most, starts, start) <body = body (int64 i, bool on, int64 k) => (bool goes_on, int64 next_k, int64 item) {
            next_k = Add (k, one)
            goes_on = Less ()",
                                             tested,
                                             R"(, n)
            item = Mul (k, next_k)
          }>
        })"));
      for (int64_t n = 0; n < 8; ++n)
        EXPECT_THAT(checked_plan(program, {zeros({n})}), Not(HasSubstr("interpreted")))
            << first << tested << n;
    }
  }
}

Program appending(const std::string& appends, const std::string& result) {
  return with_random_constants(load_text(R"(
    g (float[T, 2, 3] x, float[2, 4] h0, float[4, 7] w) => (float[] y) <int64 first = {0}, int64 last = {-1}, bool yes = {1}> {
      sizes = Shape (x)  length = Gather (sizes, first)
      start = SequenceConstruct (h0)
      end, all = Loop (length, yes, h0, start) <body = body (int64 t, bool on, float[2, 4] h, seq(float) list)
          => (bool goes_on, float[2, 4] next_h, seq(float) longer) {
        xt = Gather (x, t)
        both = Concat <axis = 1> (xt, h)
        sums = Gemm <transB = 1> (both, w)
        next_h = Sin (sums)
        goes_on = Identity (on)
        )" + appends + R"(
      }>
      y = )" + result + "}"),
                               {"w"});
}

TEST(Sequence, ALoopAppendsAndTheResultIsStacked) {
  const Tensors inputs{randn({5, 2, 3}), randn({2, 4})};
  const std::string once = "longer = SequenceInsert (list, next_h)";
  const Program program = appending(once, "ConcatFromSequence <axis = 0, new_axis = 1> (all)");
  EXPECT_THAT(checked_plan(program, inputs),
              AllOf(HasSubstr("linear"), HasSubstr("scan"), Not(HasSubstr("interpreted"))));
  Session(Model(program)).prepare({{Dim("time", {.max = 9}), 2, 3}, {2, 4}});
  const Tensor stacked = run(program, inputs)[0];
  ASSERT_EQ(stacked.sizes(), (Shape{6, 2, 4}));
  expect_close(select(stacked, 0, 0), inputs[1]);

  const auto same_weights = [&](const std::string& appends, const std::string& result) {
    manual_seed(1);
    return run(appending(appends, result), inputs)[0];
  };
  const Tensors items =
      unbind(same_weights(once, "ConcatFromSequence <axis = 0, new_axis = 1> (all)"));
  expect_close(same_weights(once, "ConcatFromSequence <axis = -1> (all)"), cat(items, -1));
  expect_close(same_weights(once, "ConcatFromSequence <axis = 0> (all)"), cat(items, 0));
  expect_close(same_weights(once, "ConcatFromSequence <axis = 2, new_axis = 1> (all)"),
               stack(items, 2));
  expect_close(same_weights(once, "SequenceAt (all, last)"), items.back());
  const Tensor twice =
      same_weights("some = SequenceInsert (list, h) longer = SequenceInsert (some, next_h)",
                   "ConcatFromSequence <axis = 0, new_axis = 1> (all)");
  expect_close(slice(twice, 0, 0, kEnd, 2), stack(items));
}

TEST(Sequence, WhatCannotBeFollowedIsRefusedByName) {
  EXPECT_THAT(error_of([] { appending("longer = SequenceErase (list)", "SequenceLength (all)"); }),
              HasSubstr("SequenceErase of a sequence that its Loop carries"));
  EXPECT_THAT(error_of([] { appending("longer = Identity (list)", "Relu (all)"); }),
              HasSubstr("a sequence as an input of Relu"));
}

TEST(Sequence, ASplitTensorGivesItsParts) {
  const Program program = load_text(R"(
    g (float[T] x) => (float[N] tail, int64 count, float[1] second) <int64 two = {2}, int64 last = {-1}, int64 one = {1}> {
      pairs = SplitToSequence (x, two)
      tail = SequenceAt (pairs, last)
      count = SequenceLength (pairs)
      singles = SplitToSequence (x)
      second = SequenceAt (singles, one)
    })");
  expect_results(program, {counting({5})}, {floats({4}, {1}), longs({3}, {}), floats({1}, {1})});
}

TEST(Profile, TimesInterpretedNodesAndExplainsCopies) {
  Session session{Model(load_text(R"(
    g (float[4] x) => (int64[1, N] places, float[4] same) { places = NonZero (x)  same = Identity (x) })"))};
  session.set_profiling(true);
  session.run({counting({4})});
  std::string origins;
  for (const CallInfo& call : session.plan_info().calls) {
    if (call.op == "copy") origins += call.origin;
    if (!call.op.starts_with("interpreted")) continue;
    EXPECT_GT(call.seconds, 0);
    EXPECT_THAT(call.result, HasSubstr("int64["));
    origins += " interpreted ";
  }
  EXPECT_THAT(origins, AllOf(HasSubstr("for the interpreter"), HasSubstr(" interpreted ")));
}

}  // namespace
}  // namespace revenant::onnx_test
