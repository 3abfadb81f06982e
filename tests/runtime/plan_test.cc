#include "revenant/export/trace.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/random_module.h"

namespace revenant::test {
namespace {

constexpr int64_t kF = RandomModule::kFeatures;

Program random_program(RandomModule& module) {
  return trace(module, {Input("x", zeros({2, 6, kF}), {{0, Dim("batch")}, {1, Dim("time")}})});
}

// The interpreter's results, or nothing if it refuses.
std::optional<Tensors> interpreted(Interpreter& interpreter, const Tensor& x) {
  try {
    return interpreter.run({x});
  } catch (const Error&) {
    return std::nullopt;
  }
}

TEST(RandomGraphs, PlannedEqualsInterpreted) {
  for (uint32_t seed = 0; seed < 600; ++seed) {
    RandomModule module(seed);
    const Program program = random_program(module);
    Interpreter interpreter(program);
    Session session{Model(program)};
    for (const auto& [batch, time] : {std::pair{2, 5}, {1, 1}, {1, 4}, {1, 4}, {3, 3}}) {
      const Tensor x = randn({batch, time, kF});
      if (const std::optional<Tensors> expected = interpreted(interpreter, x)) {
        ASSERT_TRUE(close(session.run({x}), *expected)) << "seed " << seed << '\n' << program;
      } else {
        ASSERT_THROW(session.run({x}), Error) << "seed " << seed;
      }
    }
  }
}

TEST(RandomGraphs, StepsOfAnyLengthEqualInterpreted) {
  int stepped = 0;
  for (uint32_t seed = 1000; seed < 1300; ++seed) {
    RandomModule module(seed);
    const Program program = random_program(module);
    Interpreter interpreter(program);
    Session session{Model(program)};
    const int64_t batch = 1 + seed % 2;
    session.prepare({{batch, Dim("time", {.max = 9}), kF}});
    for (const int64_t time : {4, 9, 1, 8, 0, 2, 3}) {
      const Tensor x = randn({batch, time, kF});
      const std::optional<Tensors> expected = interpreted(interpreter, x);
      const Tensors room = unbind(zeros({3, batch * 9 * kF}));
      std::vector<OutputBuffer> outputs;
      for (const Tensor& row : room)
        outputs.emplace_back(row.data_ptr<float>(), row.numel().value());
      const Status status = session.step({x.to_vector<float>()}, outputs);
      ASSERT_TRUE(expected.has_value() == (status == Status::kOk) || (!expected && time == 0))
          << "seed " << seed << ", time " << time;
      for (size_t i = 0; expected && i < room.size(); ++i) {
        const Shape sizes(session.output_sizes(i).begin(), session.output_sizes(i).end());
        ASSERT_TRUE(close(Tensor(room[i].storage(), kFloat32, sizes, {}, room[i].storage_offset()),
                          (*expected)[i]))
            << "seed " << seed << ", time " << time << '\n'
            << program;
        ++stepped;
      }
    }
  }
  EXPECT_GT(stepped, 4000);
}

// The plan's calls, after checking its results.
std::string calls_of(const std::function<Tensor(const Tensor&)>& forward, const Shape& sizes) {
  const Tensor x = randn(sizes);
  Session session{Model(trace(forward, {Input("x", x)}))};
  EXPECT_TRUE(close(session.run({x})[0], forward(x)));
  std::string calls;
  for (const CallInfo& call : session.plan_info().calls)
    calls += (calls.empty() ? "" : ", ") + call.op;
  return calls;
}

TEST(Plan, AChainOfMovesIsOneCopy) {
  EXPECT_EQ(calls_of(
                [](auto x) {
                  return flip(reshape(transpose(slice(x, 1, 2), 0, 1).clone(), {2, 2, 4}), {0});
                },
                {4, 6}),
            "copy");
}

TEST(Plan, ProducersWriteStraightIntoAConcatenation) {
  EXPECT_EQ(
      calls_of(
          [](auto x) { return cat({exp(x), stack({sin(sum(x, {1})), cos(mean(x, {1}))}, 0)}, 0); },
          {4, 4}),
      "exp, sum, sin, mean, cos");
}

TEST(Plan, ConstantsFoldAndEpiloguesFuse) {
  const Tensor weight = randn({4, 5});
  const Tensor taps = randn({4, 4, 3});
  const Tensor channel = rand({4}) + 1;
  EXPECT_EQ(
      calls_of([&](auto x) { return tanh(matmul(x, exp(weight)) + select(weight, 0, 1)); }, {3, 4}),
      "linear+tanh");
  EXPECT_EQ(
      calls_of([&](auto x) { return relu(batch_norm(conv(x, taps), channel, channel, channel)); },
               {2, 4, 8}),
      "conv+relu");
  // This constant varies along time, which is as long as the channels are many.
  EXPECT_EQ(calls_of([&](auto x) { return conv(x, taps) * channel; }, {1, 4, 6}), "conv, mul");
}

TEST(Plan, AScaleThatWouldOverflowTheWeightsIsNotFolded) {
  const Tensor weight = full({2, 2}, 1e20);
  const auto forward = [&](const Tensor& x) { return linear(x, weight) * 1e20; };
  const Tensor x = tensor({1e-25F, 0.0F}, {1, 2});
  EXPECT_TRUE(
      close(Session(Model(trace(forward, {Input("x", x)}))).run({x})[0], full({1, 2}, 1e15)));
}

TEST(Plan, SpelledOutCellsAndNormsFuse) {
  const auto cell = [](auto x) {
    const Tensors gates = chunk(x, 3, 1);
    const Tensor opened = sigmoid(gates[0]);
    return opened * tanh(gates[1]) + gates[2];
  };
  EXPECT_EQ(calls_of(cell, {2, 24}), "fused sigmoid+tanh+mul+add");
  const Tensor gain = randn({8});
  const auto norm = [&](auto x) {
    return (x - mean(x, {1}, true)) / sqrt(mean(pow(x - mean(x, {1}, true), 2), {1}, true) + 1e-3) *
               gain +
           gain;
  };
  EXPECT_EQ(calls_of(norm, {3, 8}), "layer_norm+mul+add");
}

TEST(Plan, IntermediatesShareAnArena) {
  const auto forward = [](Tensor x) {
    for (int i = 0; i < 50; ++i) x = softmax(x, i % 2);
    return x;
  };
  Session session{Model(trace(forward, {Input("x", {64, 64})}))};
  session.prepare();
  EXPECT_LT(session.plan_info().arena_bytes, 4 * 64 * 64 * 4);
}

TEST(Plan, SizesPastTheBudgetAreRefusedBeforeAllocating) {
  const Program program = trace(
      [](const Tensor& x) { return sum(exp(expand(x, {1 << 20, 1 << 20}))); }, {Input("x", {1})});
  EXPECT_TRUE(refuses([&] { Session(Model(program)).run({ones({1})}); }, {"memory budget"}));
  EXPECT_TRUE(refuses([&] { Interpreter(program).run({ones({1})}); }, {"memory budget"}));
}

}  // namespace
}  // namespace revenant::test
