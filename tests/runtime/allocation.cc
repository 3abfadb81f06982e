// Counts every heap allocation in the process, so it is a test binary of its own.
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdlib>

#include "revenant/export/control_flow.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/random_module.h"

namespace {
std::atomic<int64_t> allocation_count = 0;
}

#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
constexpr bool kCanCount = true;

extern "C" {
void* __libc_malloc(size_t size);
void* __libc_calloc(size_t count, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) { return ++allocation_count, __libc_malloc(size); }
void* calloc(size_t count, size_t size) { return ++allocation_count, __libc_calloc(count, size); }
void* aligned_alloc(size_t alignment, size_t size) {
  return ++allocation_count, __libc_memalign(alignment, size);
}
}
#else
constexpr bool kCanCount = false;
#endif

namespace revenant::test {
namespace {

class Allocation : public testing::Test {
 protected:
  void SetUp() override {
    if (!kCanCount)
      GTEST_SKIP() << "counting needs glibc's allocator, with no sanitizer in front of it";
    ASSERT_GT(count([] { zeros({1}); }), 0);
  }

  template <typename Action>
  static int64_t count(const Action& action) {
    const int64_t before = allocation_count;
    action();
    return allocation_count - before;
  }

  std::vector<float> in_ = randn({4096}).to_vector<float>();
  std::array<std::array<float, 4096>, 3> out_{};
};

TEST_F(Allocation, NoneInStepsOfTracedModelsAtAnyLength) {
  for (uint32_t seed = 0; seed < 60; ++seed) {
    RandomModule module(seed);
    const Tensor example = zeros({1, 9, RandomModule::kFeatures});
    Session session{Model(trace(module, {Input("x", example, {{1, Dim("time")}})}))};
    session.prepare({{1, Dim("time", {.max = 64}), RandomModule::kFeatures}});
    int succeeded = 0;
    const auto steps = [&] {
      for (const size_t length : {64, 3, 17, 0, 1, 63}) {
        succeeded += session.step({{in_.data(), length * RandomModule::kFeatures}},
                                  {out_[0], out_[1], out_[2]}) == Status::kOk;
      }
      session.reset();
    };
    EXPECT_EQ(count(steps), 0) << "seed " << seed;
    EXPECT_GE(succeeded, 4) << "seed " << seed;
  }
}

TEST_F(Allocation, NoneInStepsWhoseBatchAndTimeVary) {
  const nn::GRU gru(4, 4, {.batch_first = true});
  const Tensor taps = randn({4, 4, 3});
  const auto forward = [&](const Tensor& x) {
    const Tensor mixed = conv(transpose(x, 1, 2), taps, {}, {.padding = 1});
    return tanh(gru.forward(transpose(mixed, 1, 2)).output) * x;
  };
  Session session{Model(trace(forward, {Input("x", {Dim("batch"), Dim("time"), 4})}))};
  session.prepare({{Dim("batch", {.max = 8}), Dim("time", {.max = 100}), 4}});
  int failed = 0;
  const auto steps = [&] {
    for (const int64_t batch : {3, 1, 8}) {
      for (const int64_t time : {40, 1, 100, 7}) {
        const InputBuffer x(in_.data(), batch * time * 4);
        failed += session.step_sized({x}, {out_[0]}, {{"time", time}}) != Status::kOk;
      }
    }
  };
  EXPECT_EQ(count(steps), 0);
  EXPECT_EQ(failed, 0);
}

TEST_F(Allocation, NoneInAnythingThatAHostAsksOfAStreamingProgram) {
  const nn::GRU gru(2, 2);
  const auto forward = [&](const Tensor& x) {
    const StftOptions options{.hop_length = 8, .window = hann_window(32), .length = x.size(0)};
    const Tensor bins = transpose(gru.forward(transpose(stft(x, 32, options), 0, 1)).output, 0, 1);
    return cumsum(istft(bins, 32, options), 0);
  };
  const Program offline = trace(forward, {Input("x", {Dim("time", {.example = 100})})});
  Session session{Model(streaming(offline, "x", 0, {.warm_up = 64}))};
  session.prepare({{Dim("time", {.max = 64})}});
  Snapshot saved = session.snapshot();
  int failed = 0;
  const auto calls = [&] {
    for (const size_t length : {64, 3, 17, 0, 1, 4000})
      failed += session.process({{in_.data(), length}}, {out_[0]}) != Status::kOk;
    failed += session.save(saved) != Status::kOk || !session.is_finite();
    session.reset();
    failed += session.restore(saved) != Status::kOk;
    failed += session.step({{in_.data(), 50}}, {out_[0]}) != Status::kOk;
    failed += session.finish({out_[0]}) != Status::kOk;
  };
  EXPECT_EQ(count(calls), 0);
  EXPECT_EQ(failed, 0);
}

TEST_F(Allocation, NoneInStepsOfAnImportedModelWithBranches) {
  nn::GRU gru(4, 8, {.batch_first = true});
  const auto forward = [&](const Tensor& x, const Tensor& h, const Tensor& rate) {
    const Tensor picked = cond(
        eq(rate, 8), [&] { return Tensors{slice(x, 1, 0, kEnd, 2)}; },
        [&] { return Tensors{x}; })[0];
    return gru(
        cond(
            sum(x) > 0, [&] { return Tensors{picked}; }, [&] { return Tensors{tanh(picked)}; })[0],
        h);
  };
  const Dim batch("batch");
  const std::string path = scratch_path("branches.onnx");
  save_onnx(
      trace(gru, forward,
            {Input("x", {batch, 6, 4}), Input("h", {1, batch, 8}), Input("rate", Shape{}, kInt64)}),
      path);
  Session session{Model(load_onnx(path).with_state("h_n", "h"))};
  session.prepare({{1, 6, 4}, tensor<int64_t>({8})});
  const std::array<int64_t, 1> rate = {8};
  int succeeded = 0;
  const auto steps = [&] {
    for (size_t i = 0; i < 50; ++i)
      succeeded += session.step({{&in_[i * 24], 24}, rate}, {out_[0]}) == Status::kOk;
  };
  EXPECT_EQ(count(steps), 0);
  EXPECT_EQ(succeeded, 50);
}

TEST_F(Allocation, NoneInStepsThroughSignalsIntegersAndAGrowingState) {
  const Tensor weight = randint(-100, 100, {31, 31}).to(kInt8);
  const auto forward = [&](const Tensor& x, const Tensor& past) {
    const StftOptions options{.hop_length = 15, .window = hann_window(60)};
    const Tensor bins = movedim(stft(x, 60, options), 1, -1);
    const Tensor y =
        istft(movedim(quantized_linear(bins, weight, tensor({0.01F})), -1, 1), 60, options);
    const Tensor all = cat({past, y});
    return Tensors{interpolate(unsqueeze(mean(all, {0}, true), 0),
                               {.scale_factor = {2}, .mode = Interpolation::kLinear}),
                   all};
  };
  const Program program = trace(forward, {Input("x", {1, 120}), Input("past", {Dim("n"), 120})});
  Session session{
      Model(program.with_growing_state(program.outputs()[1].name, "past", {0, 4, true}))};
  session.prepare();
  int succeeded = 0;
  const auto steps = [&] {
    for (size_t i = 0; i < 8; ++i)
      succeeded += session.step({{&in_[i * 120], 120}}, {out_[0]}) == Status::kOk;
    session.reset();
  };
  EXPECT_EQ(count(steps), 0);
  EXPECT_EQ(succeeded, 8);
}

// In strict seccomp mode the kernel kills a process at any system call but read, write and exit.
TEST_F(Allocation, NoneInStepsThatMeetABadValue) {
  const nn::GRU gru(2, 2);
  const Tensor table = randn({4, 2});
  const auto count_down = [](const Tensor& x) {
    const auto is_large = [](const Tensors& y) { return gt(sum(y[0]), 1); };
    return while_loop(is_large, [](const Tensors& y) { return LoopValues{{y[0] - 1}}; }, {x})
        .carried[0];
  };
  const std::vector<std::pair<std::function<Tensor(const Tensor&)>, std::string_view>> cases{
      {[&](const Tensor& x) { return embedding(x, table); }, "index 700 is out of range"},
      {[&](const Tensor& x) { return gather(flatten(table), 0, x); }, "index 700 is out of range"},
      {[&](const Tensor& x) { return scatter(x, 0, x, x); }, "index 700 is out of range"},
      {[&](const Tensor& x) { return remainder(x, x); }, "integer division by zero"},
      {[&](const Tensor& x) { return gru(reshape(table, {2, 2, 2}), {}, x).output; },
       "lengths[1] is 700"},
      {count_down, "within the budget of 3 iterations"}};
  const std::array<int64_t, 2> bad{0, 700};
  for (const auto& [forward, words] : cases) {
    const auto as_floats = [&](const Tensor& x) { return forward(x).to(kFloat32); };
    Session session{
        Model(trace(as_floats, {Input("x", {2}, kInt64)}), {.budget = {.loop_iterations = 3}})};
    session.prepare();
    EXPECT_EQ(count([&] { std::ignore = session.step({bad}, {out_[0]}); }), 0) << words;
    EXPECT_TRUE(says(std::string(session.last_error()), {words}));
  }

  const auto embed = [&](const Tensor& x) { return embedding(x, table); };
  const Model live(streaming(trace(embed, {Input("x", {Dim("time")}, kInt64)}), "x", 0));
  Session session(live);
  session.prepare({{2}});
  StreamPool pool(live, {{2}});
  const std::array streams{pool.open()};
  const auto steps = [&] {
    std::ignore = session.process({bad}, {out_[0]});
    std::ignore = pool.step(streams, {bad}, {out_[0]});
  };
  EXPECT_EQ(count(steps), 0);
  EXPECT_TRUE(says(std::string(session.last_error()), {"index 700"}));
  EXPECT_EQ(pool.last_error(), session.last_error());
}

TEST(SystemCalls, NoneInSteps) {
  RandomModule module(3);
  const Tensor example = zeros({1, 9, RandomModule::kFeatures});
  Session session{Model(trace(module, {Input("x", example)}))};
  session.prepare();
  const std::vector<float> in = example.to_vector<float>();
  std::array<std::array<float, 4096>, 3> out{};
  constexpr int kNoSeccomp = 2;
  const pid_t child = fork();
  if (child == 0) {
    if (!kCanCount || prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) != 0) _exit(kNoSeccomp);
    const Status status = session.step({in}, {out[0], out[1], out[2]});
    session.reset();
    syscall(SYS_exit, status == Status::kOk ? 0 : 1);
  }
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  if (WIFEXITED(status) && WEXITSTATUS(status) == kNoSeccomp)
    GTEST_SKIP() << "this needs strict seccomp mode, and no sanitizer";
  EXPECT_EQ(status, 0);
}

TEST_F(Allocation, NoneInStepsOfAPool) {
  nn::GRU gru(4, 8, {.batch_first = true});
  const Dim batch("batch", {.max = 4});
  for (const bool is_batched : {true, false}) {
    const auto forward = [&](const Tensor& x, const Tensor& h) {
      return gru(is_batched ? x : x / x.size(0), h);
    };
    StreamPool pool(
        Model(trace(gru, forward, {Input("x", {batch, 1, 4}), Input("h", {1, batch, 8})})
                  .with_state("h_n", "h")),
        {});
    ASSERT_EQ(pool.is_batched(), is_batched);
    const std::array<StreamId, 4> streams = {pool.open(), pool.open(), pool.open(), pool.open()};
    int succeeded = 0;
    const auto steps = [&] {
      for (size_t size = 0; size <= 4; ++size)
        succeeded += pool.step(std::span(streams).last(size), {{in_.data(), size * 4}},
                               {out_[0]}) == Status::kOk;
      succeeded += pool.reset(streams[0]) == Status::kOk;
    };
    EXPECT_EQ(count(steps), 0);
    EXPECT_EQ(succeeded, 6);
  }
}

}  // namespace
}  // namespace revenant::test
