#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

constexpr int64_t kBound = 5;

// One step of attention over a cache of keys and values, which are [heads, time, size].
Program cached_attention(bool slides) {
  const auto forward = [](const Tensor& x, const Tensor& keys, const Tensor& values) {
    const Tensor all_keys = cat({keys, tanh(x)}, 1);
    const Tensor all_values = cat({values, x}, 1);
    return Tensors{scaled_dot_product_attention(x, all_keys, all_values), all_keys, all_values};
  };
  const Dim past("past");
  const Program program = trace(
      forward, {Input("x", {2, 1, 3}), Input("keys", {2, past, 3}), Input("values", {2, past, 3})});
  const std::vector<TensorInfo> outputs = program.outputs();
  return program.with_growing_state(outputs[1].name, "keys", {1, kBound, slides})
      .with_growing_state(outputs[2].name, "values", {-2, kBound, slides});
}

// What step `t` gives, when the cache holds at most kBound earlier steps.
Tensor expected_at(const Tensor& sequence, int64_t t) {
  const Tensor seen = slice(sequence, 1, std::max<int64_t>(t - kBound, 0), t + 1);
  return scaled_dot_product_attention(narrow(sequence, 1, t, 1), tanh(seen), seen);
}

Tensor frame_at(const Tensor& sequence, int64_t t) {
  return narrow(sequence, 1, t, 1).contiguous();
}

// Undefined if the step fails.
Tensor step(Session& session, const Tensor& frame) {
  std::vector<float> out(6);
  const std::vector<float> in = frame.to_vector<float>();
  return session.step({in}, {out}) == Status::kOk ? tensor(out, Shape{2, 1, 3}) : Tensor();
}

TEST(GrowingState, SlidesInStepsRunsAndTheInterpreter) {
  save(cached_attention(true), scratch_path("cache.rvn"));
  const Program program = load(scratch_path("cache.rvn"));
  const Tensor sequence = randn({2, 12, 3});
  Interpreter interpreter(program);
  Session session{Model(program)};
  session.prepare();
  for (int pass = 0; pass < 2; ++pass) {
    for (int64_t t = 0; t < 12; ++t) {
      SCOPED_TRACE(t);
      const Tensor frame = frame_at(sequence, t);
      EXPECT_TRUE(close(interpreter.run({frame})[0], expected_at(sequence, t)));
      EXPECT_TRUE(close(t % 3 == pass ? session.run({frame})[0] : step(session, frame),
                        expected_at(sequence, t)));
      EXPECT_EQ(session.state()[0].second.size(1), std::min(t + 1, kBound));
    }
    interpreter.reset();
    session.reset();
  }
}

TEST(GrowingState, StopsAtItsBoundAndKeepsWhatItHad) {
  const Program program = cached_attention(false);
  const Tensor sequence = randn({2, kBound + 1, 3});
  Interpreter interpreter(program);
  Session session{Model(program)};
  session.prepare();
  for (int64_t t = 0; t < kBound; ++t) {
    interpreter.run({frame_at(sequence, t)});
    EXPECT_TRUE(close(step(session, frame_at(sequence, t)), expected_at(sequence, t)));
  }
  const Tensor extra = frame_at(sequence, kBound);
  EXPECT_FALSE(step(session, extra).defined());
  EXPECT_TRUE(refuses([&] { session.run({extra}); }, {"'keys'", "only to 5"}));
  EXPECT_TRUE(refuses([&] { interpreter.run({extra}); }, {"'keys'", "only to 5"}));
  EXPECT_TRUE(close(session.state()[1].second, slice(sequence, 1, 0, kBound)));
}

TEST(GrowingState, CanBeSetToAnyLengthWithinItsBound) {
  const Tensor sequence = randn({2, 8, 3});
  Session session{Model(cached_attention(false))};
  session.prepare();
  const auto set_past = [&](int64_t length) {
    const Tensor past = slice(sequence, 1, 0, length);
    session.set_state({{"keys", tanh(past)}, {"values", past}});
  };
  for (const int64_t length : {3, 0, 4}) {
    set_past(length);
    EXPECT_TRUE(close(step(session, frame_at(sequence, length)), expected_at(sequence, length)));
  }
  EXPECT_TRUE(refuses([&] { set_past(6); }, {"only to 5"}));
}

TEST(GrowingState, Refusals) {
  const Program plain =
      trace([](const Tensor& x) { return cat({x, x}, 1); }, {Input("x", {2, Dim("n")})});
  EXPECT_TRUE(refuses([&] { std::ignore = plain.with_growing_state("output", "x", {0, 4}); },
                      {"axis 0", "[2, n]"}));
  EXPECT_TRUE(refuses([&] { std::ignore = plain.with_growing_state("output", "x", {1, 0}); },
                      {"bound", "0"}));
  EXPECT_TRUE(
      refuses([] { StreamPool(Model(cached_attention(true)), {}); }, {"'keys' grows", "Session"}));
}

}  // namespace
}  // namespace revenant::test
