// The optional paths of CudaOptions, but for the persistent kernel. A suite has its path's name.
#include "revenant/cuda/counters.h"
#include "revenant/export/control_flow.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tests/cuda/stateful.h"

namespace revenant::cuda {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ControlFlow = OnDevice;
using DeviceBuffers = OnDevice;
using Fusion = OnDevice;
using Graphs = OnDevice;
using Pools = OnDevice;

Tensor tokens(int64_t batch, int64_t time) { return randint(0, Stateful::kTokens, {batch, time}); }

// Compares prepared steps with the CPU's results, and gives the plan's calls.
template <typename Forward>
std::vector<std::string> check_steps(const Forward& forward, const std::vector<Tensors>& steps,
                                     const CudaOptions& options) {
  std::vector<Input> inputs;
  for (const Tensor& x : steps[0]) inputs.emplace_back("x" + std::to_string(inputs.size()), x);
  const Program program = trace(forward, inputs);
  Session session{Model(program.to(kCuda), {.cuda = options})};
  session.prepare();
  for (const Tensors& step : steps) {
    const Tensors expected = Session(Model(program)).run(step);
    Tensors actual;
    std::vector<InputBuffer> given;
    std::vector<OutputBuffer> room;
    for (const Tensor& x : step) given.push_back(buffer_of(x));
    for (const Tensor& y : expected) room.push_back(buffer_of(actual.emplace_back(zeros_like(y))));
    EXPECT_EQ(session.step(given, room), Status::kOk) << session.last_error();
    expect_same(moved(actual, kCuda), expected);
  }
  std::vector<std::string> calls;
  for (const CallInfo& call : session.plan_info().calls) calls.push_back(call.op);
  return calls;
}

TEST_F(Fusion, AChainIsOneCallOnAnyStrides) {
  const Tensor scale = randn({5, 1});
  const auto forward = [&](const Tensor& a, const Tensor& b) {
    const Tensor mixed = leaky_relu(transpose(a, 1, 2) * scale - flip(b, {0}), 0.3);
    return Tensors{mixed, maximum(exp(mixed) / 3, b)};
  };
  EXPECT_EQ(check_steps(forward, {{randn({3, 70, 5}), randn({3, 1, 70})}}, {.fusion = true}).size(),
            1);
}

TEST_F(Fusion, ProductsAndConvolutionsTakeTheirBiasAndActivation) {
  const Tensors w = {randn({4, 3, 2}), randn({4}), randn({6, 5}), randn({5})};
  const auto forward = [&](const Tensor& x, const Tensor& other) {
    const Tensor features = relu(conv(x, w[0], w[1]));
    return Tensors{sigmoid(matmul(features, w[2]) + w[3]), tanh(matmul(features, other)),
                   relu(linear(features, transpose(w[2], 0, 1)))};
  };
  const auto calls = check_steps(forward, {{randn({2, 3, 7}), randn({2, 6, 2})}}, {.fusion = true});
  EXPECT_THAT(calls, Contains("conv+relu"));
  EXPECT_THAT(calls, Contains("matmul+tanh"));
  EXPECT_EQ(calls.size(), 4);
}

Tensor branch_on_data(const Tensor& x) {
  return cond(gt(sum(x), 0), [&] { return Tensors{x * 2}; }, [&] { return Tensors{tanh(x)}; })[0];
}

TEST_F(ControlFlow, ABranchOnDataIsPlanned) {
  check_steps(branch_on_data, {{ones({3})}, {-ones({3})}, {ones({3})}},
              {.control_flow = true, .graphs = true});
  EXPECT_THAT(error_of([] { check_steps(branch_on_data, {{ones({3})}}, {.control_flow = false}); }),
              HasSubstr("control_flow"));
}

TEST_F(ControlFlow, ALoopThatDataEndsIsPlanned) {
  const auto forward = [](const Tensor& x) {
    return while_loop([](const Tensors& y) { return lt(sum(y[0]), 100); },
                      [](const Tensors& y) { return LoopValues{{y[0] * 2 + 1}}; }, {x})
        .carried[0];
  };
  check_steps(forward, {{ones({3})}, {ones({3}) * 50}, {ones({3}) * 9}}, {.control_flow = true});
}

TEST_F(ControlFlow, AScanIsPlannedAndCanBeReplayed) {
  const auto forward = [](const Tensor& x) {
    const LoopValues out = scan(
        [](const Tensors& carry, const Tensors& item) {
          const Tensor next = sin(carry[0]) * item[0] + 1;
          return LoopValues{{next}, {next * next}};
        },
        {select(x, 0, 0)}, {x});
    return Tensors{out.carried[0], out.outputs[0]};
  };
  std::vector<Tensors> steps;
  for (int i = 0; i < 4; ++i) steps.push_back({randn({5, 3})});
  const int64_t before = steps_captured;
  check_steps(forward, steps, {.control_flow = true, .graphs = true});
  EXPECT_EQ(steps_captured, before + 1);
}

// A session on each device, for steps of up to 9 tokens.
struct Pair {
  explicit Pair(const CudaOptions& options)
      : on_cpu(Model(program)), on_gpu(Model(program.to(kCuda), {.cuda = options})) {
    on_gpu.prepare({{2, Dim("time", {.min = 1, .max = 9})}});
  }
  void check_step(int64_t time, Device buffers = kCpu) {
    const Tensor x = tokens(2, time);
    expect_same(step_on(buffers, on_gpu, x), on_cpu.run({x})[0]);
  }

  Program program = Stateful().program();
  Session on_cpu;
  Session on_gpu;
};

TEST_F(DeviceBuffers, AStepTakesThemBesideThoseOnTheHost) {
  Pair pair({});
  for (const Device buffers : {kCuda, kCpu, kCuda}) pair.check_step(5, buffers);
}

TEST_F(DeviceBuffers, AnOutputMayBeTheInput) {
  const Tensor x = randn({300});
  const auto forward = [](const Tensor& y) { return flip(y, {0}) + y; };
  Session session{Model(trace(forward, {Input("x", x)}).to(kCuda))};
  session.prepare();
  const Tensor both = x.to(kCuda);
  ASSERT_EQ(session.step({buffer_of(both)}, {buffer_of(both)}), Status::kOk);
  expect_same(both, forward(x));
}

TEST_F(DeviceBuffers, AreRefusedWhereTheHostMustReadThem) {
  nn::GRU gru(3, 4);
  const Tensors in = moved({randn({5, 2, 3}), tensor<int64_t>({5, 2}), zeros({5, 2, 4})}, kCuda);
  const auto forward = [&](const Tensor& x, const Tensor& lengths) {
    return gru(x, {}, lengths).output;
  };
  Session session{
      Model(trace(gru, forward, {Input("x", {5, 2, 3}), Input("lengths", {2}, kInt64)}).to(kCuda))};
  session.prepare();
  EXPECT_EQ(session.step({buffer_of(in[0]), buffer_of(in[1])}, {buffer_of(in[2])}),
            Status::kBadBuffers);
  EXPECT_THAT(session.last_error(), HasSubstr("input 'lengths' gives lengths"));

  const Program offline = trace([](const Tensor& x) { return x * 2; }, {Input("x", {Dim("time")})});
  Session live{Model(streaming(offline, "x", 0).to(kCuda))};
  live.prepare({{30}});
  std::vector<float> out(30);
  EXPECT_EQ(live.step({buffer_of(in[0])}, {out}), Status::kBadBuffers);
  EXPECT_THAT(live.last_error(), HasSubstr("input 'x' is on cuda:0"));
}

TEST_F(Graphs, ReplayedStepsCarryTheStateAtEachLength) {
  for (const bool with_others : {false, true}) {
    Pair pair({.persistent_kernel = with_others, .fusion = with_others, .graphs = true});
    const int64_t before = steps_captured;
    for (int i = 0; i < 21; ++i) pair.check_step(i % 3 == 0 ? 9 : 4);
    EXPECT_EQ(steps_captured, before + 4) << "two lengths, and two places for the state";
    pair.on_gpu.reset();
    pair.on_cpu.reset();
    pair.check_step(4);
    pair.check_step(4, kCuda);
  }
}

TEST_F(Graphs, AReplayedStepReportsABadIndexAndKeepsTheState) {
  Pair pair({.graphs = true});
  for (int i = 0; i < 5; ++i) pair.check_step(3);
  std::vector<float> out(12);
  EXPECT_EQ(pair.on_gpu.step({buffer_of(tokens(2, 3) + Stateful::kTokens)}, {out}),
            Status::kBadValue);
  EXPECT_THAT(pair.on_gpu.last_error(), HasSubstr("out of range"));
  pair.check_step(3);
}

TEST_F(Graphs, LengthsOnTheHostAreReadAtEveryStep) {
  const Tensors w = {randn({4, 3}), randn({4, 4})};
  const auto forward = [&](const Tensor& x, const Tensor& lengths) {
    return dispatch(ops::Recurrent{}, Tensors{x, {}, {}, lengths, w[0], w[1], {}, {}, {}, {}});
  };
  std::vector<Tensors> steps;
  for (int64_t i = 0; i < 5; ++i) steps.push_back({randn({5, 2, 3}), tensor<int64_t>({i, 5 - i})});
  check_steps(forward, steps, {.graphs = true});
}

// Steps changing sets of streams, beside a pool on the CPU.
void check_pool(const Dim& batch, const CudaOptions& options, Device buffers) {
  const Program program = Stateful().program();
  std::array pools{StreamPool(Model(program), {{batch, 3}}),
                   StreamPool(Model(program.to(kCuda), {.cuda = options}), {{batch, 3}})};
  ASSERT_EQ(pools[1].is_batched(), batch.is_symbolic());
  std::array<std::vector<StreamId>, 2> ids;
  for (int i = 0; i < 12; ++i) ids[i % 2].push_back(pools[i % 2].open());
  for (int64_t step = 0; step < 12; ++step) {
    const int64_t count = 3 + step % 2;
    const Tensor x = tokens(count, 3);
    const Tensors y = {zeros({count, 3, 2}), zeros({count, 3, 2}, kFloat32, buffers)};
    for (const size_t i : {0, 1}) {
      std::ranges::rotate(ids[i], ids[i].begin() + 1 + step % 3);
      if (step == 7) {
        ASSERT_EQ(pools[i].reset(ids[i][0]), Status::kOk);
        pools[i].set_state(ids[i][1], pools[i].state(ids[i][5]));
      }
      const auto listed = std::span(ids[i]).first(count);
      const Tensor given = x.to(y[i].device());
      const Tensor bad =
          cat({slice(given, 0, 1), given.size(0) + slice(given, 0, 0, 1) + Stateful::kTokens});
      ASSERT_EQ(pools[i].step(listed, {buffer_of(bad)}, {buffer_of(y[i])}), Status::kBadValue);
      ASSERT_EQ(pools[i].step(listed, {buffer_of(given)}, {buffer_of(y[i])}), Status::kOk)
          << pools[i].last_error();
    }
    expect_same(y[1].to(kCuda), y[0]);
  }
  expect_same(at(pools[1].state(ids[1][2]), "h"), at(pools[0].state(ids[0][2]), "h"));
  EXPECT_TRUE(pools[1].is_finite(ids[1][2]));
  pools[1].set_state(ids[1][2], {{"h", full({2, 1, 4}, NAN)}});
  EXPECT_FALSE(pools[1].is_finite(ids[1][2]));
}

TEST_F(Pools, StreamsKeepTheirStatesOnTheDevice) {
  const Dim batch("batch", {.max = 4});
  check_pool(batch, {.pools = true}, kCpu);
  check_pool(batch, {.pools = true}, kCuda);
  check_pool(batch, {.persistent_kernel = true, .fusion = true, .graphs = true, .pools = true},
             kCpu);
}

TEST_F(Pools, StreamsOfAFixedBatchRunInTurn) { check_pool(1, {.pools = true}, kCpu); }

TEST_F(Pools, TakeAStreamingProgram) {
  const Tensor taps = randn({1, 1, 3});
  const auto forward = [&](const Tensor& x) { return conv(pad(x, {2, 0}), taps); };
  const Program offline = trace(forward, {Input("x", {1, 1, Dim("time")})});
  StreamPool pool(Model(streaming(offline, "x", 2).to(kCuda), {.cuda = {.pools = true}}),
                  {{1, 1, 4}});
  const std::array ids{pool.open(), pool.open()};
  const Tensor x = randn({2, 1, 12});
  Tensors parts;
  for (int64_t start = 0; start < 12; start += 4) {
    const Tensor block = narrow(x, 2, start, 4).contiguous();
    ASSERT_EQ(pool.step(ids, {buffer_of(block)}, {buffer_of(parts.emplace_back(zeros({2, 1, 4})))}),
              Status::kOk);
  }
  expect_same(cat(parts, 2).to(kCuda), forward(x));
}

TEST_F(Pools, AreRefusedUnlessTheirPathIsOn) {
  const Model model(Stateful().program().to(kCuda), {.cuda = {.pools = false}});
  EXPECT_THAT(error_of([&] { StreamPool(model, {{1, 3}}); }), HasSubstr("'pools'"));
}

}  // namespace
}  // namespace revenant::cuda
