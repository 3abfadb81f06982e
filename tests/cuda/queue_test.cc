// What a prepared step asks of NVIDIA's libraries, seen through the double. No GPU is involved.
#include <cstdlib>

#include "revenant/cuda/counters.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tests/cuda/on_double.h"
#include "revenant/tests/cuda/recurrent_problem.h"
#include "revenant/tests/cuda/stateful.h"

namespace {

// Set while a test counts this thread's allocations.
thread_local int64_t* allocations = nullptr;

}  // namespace

// The sanitizers bring their own.
#ifndef REVENANT_SANITIZED
void* operator new(size_t size) {
  if (allocations != nullptr && revenant::cuda::control().calls_under_way == 0) ++*allocations;
  if (void* memory = std::malloc(size)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
#endif

namespace revenant::cuda {
namespace {

using ops::Recurrent;
using ::testing::HasSubstr;
using Steps = OnDouble;

constexpr CudaOptions kAllPaths{
    .persistent_kernel = true, .fusion = true, .control_flow = true, .graphs = true, .pools = true};

struct Prepared {
  explicit Prepared(const CudaOptions& options)
      : session(Model(Stateful().program().to(kCuda), {.cuda = options})) {
    session.prepare({{2, 5}});
  }
  Status step() { return session.step({tokens}, {out}); }
  void warm_up() {
    for (int i = 0; i < 4; ++i) ASSERT_EQ(step(), Status::kOk) << session.last_error();
  }

  Session session;
  std::vector<int64_t> tokens = std::vector<int64_t>(10, 1);
  std::vector<float> out = std::vector<float>(20);
};

TEST_F(Steps, APreparedStepIsOneGraphLaunch) {
  Prepared prepared(kAllPaths);
  prepared.warm_up();
  auto calls = calls_of([&] { EXPECT_EQ(prepared.step(), Status::kOk); });
  EXPECT_EQ(calls["cudaGraphLaunch"], 1);
  EXPECT_EQ(calls["cudaStreamSynchronize"], 1);
  EXPECT_EQ(calls["cudaMemcpyAsync"], 1) << "whether an index was bad";
  for (const char* call :
       {"cudaLaunchKernel", "cublasGemmStridedBatchedEx_64", "cudnnConvolutionForward"})
    EXPECT_EQ(calls[call], 0) << call;
}

TEST_F(Steps, PathsThatHaveNotRunOnAGpuAreOffByDefault) {
  const int64_t before = persistent_kernels_prepared;
  auto calls = calls_of([] { Prepared({}).warm_up(); });
  EXPECT_EQ(persistent_kernels_prepared, before);
  EXPECT_EQ(calls["cudaStreamBeginCapture"] + calls["cudaHostAlloc"], 0);
}

TEST_F(Steps, ACaptureThatFailsLeavesPlainLaunches) {
  Prepared first(kAllPaths);
  first.warm_up();
  const int64_t objects = control().live_objects;
  for (const char* call :
       {"cudaStreamCreateWithFlags", "cublasSetWorkspace_v2", "cudnnSetStream",
        "cudaStreamBeginCapture", "cudaStreamEndCapture", "cudaGraphInstantiate"}) {
    {
      Prepared prepared(kAllPaths);
      control().settings.failing_call = call;
      prepared.warm_up();
      EXPECT_EQ(control().settings.failing_call, "");
      EXPECT_EQ(calls_of([&] { prepared.warm_up(); })["cudaGraphLaunch"], 2) << call;
    }
    EXPECT_EQ(control().live_objects, objects) << call;
  }
}

TEST_F(Steps, AGraphRunsOnTheStreamOfWhicheverThreadSteps) {
  Prepared prepared(kAllPaths);
  on_new_thread([&] { prepared.warm_up(); });
  on_new_thread([&] {
    set_stream(stream(1));
    EXPECT_EQ(calls_of([&] { prepared.warm_up(); })["cudaGraphLaunch"], 4);
    EXPECT_EQ(control().last_stream, stream(1));
  });
}

TEST_F(Steps, AModelsOptionsComeBeforeTheGlobalSwitches) {
  const auto uses = [&](const char* what, const CudaOptions& options) {
    return calls_of([&] { Prepared(options).warm_up(); })[what] > 0;
  };
  for (const bool global : {true, false}) {
    allow_tf32(global);
    allow_approximate_gates(global);
    EXPECT_EQ(uses("tf32", {}), global);
    EXPECT_EQ(uses("persistent", {}), global);
    EXPECT_EQ(uses("tf32", {.tf32 = !global}), !global);
    EXPECT_EQ(uses("persistent", {.approximate_gates = !global}), !global);
  }
}

TEST_F(Steps, NoKernelAllocatesWhileItRuns) {
  // Each way of running a recurrent layer, padding that cuDNN lacks, and strides that cuBLAS lacks.
  const std::array<Recurrent, 3> layers{
      {{Recurrent::Cell::kLstm, 3, Recurrent::Direction::kBidirectional},
       {Recurrent::Cell::kGru, 2, Recurrent::Direction::kReverse},
       {.cell = Recurrent::Cell::kRnn, .clip = 1}}};
  std::vector<Tensors> operands;
  for (const Recurrent& layer : layers) operands.push_back(operands_of(layer, {}));
  const Tensor taps = randn({3, 3, 4});
  const auto forward = [&](const Tensor& x, const Tensor& lengths) {
    const Tensor wide = conv_transpose(conv(x, taps, {}, {.padding = 5}), taps, {}, {.padding = 1});
    Tensor total = sum(matmul(flip(wide, {1, 2}), transpose(softmax(wide, 2), 1, 2)), {0, 2});
    for (size_t i = 0; i < layers.size(); ++i) {
      Tensors given = operands[i];
      given[Recurrent::kInput] = x;
      given[Recurrent::kLengths] = lengths;
      given[Recurrent::kH0] = given[Recurrent::kC0] = {};
      total = total + mean(cumsum(dispatch(layers[i], given)[0], 0));
    }
    return total;
  };
  const Shape sizes{Dim("time", {.min = 2, .max = 9}), 3, 3};
  const Program program =
      trace(forward, {Input("x", sizes), Input("lengths", {3}, kInt64)}).to(kCuda);
  for (const CudaOptions& options : {CudaOptions(), kAllPaths}) {
    Session session{Model(program, {.cuda = options})};
    session.prepare({sizes, {3}});
    const std::vector<float> x(size_t{81});
    std::vector<float> out(3);
    std::vector<int64_t> lengths{2, 0, 1};
    int64_t on_host = 0;
    auto calls = calls_of([&] {
      allocations = &on_host;
      for (const size_t time : {9, 2, 5})
        std::ignore = session.step({{x.data(), 9 * time}, lengths}, {out});
      allocations = nullptr;
    });
    EXPECT_EQ(session.last_error(), "");
    EXPECT_EQ(calls["cudaMallocFromPoolAsync"], 0);
    EXPECT_EQ(on_host, 0);
  }
}

TEST_F(Steps, APoolMovesNoStateThroughTheHost) {
  StreamPool pool(Model(Stateful().program().to(kCuda), {.cuda = kAllPaths}),
                  {{Dim("batch", {.max = 50}), 2}});
  std::vector<StreamId> ids(50);
  std::ranges::generate(ids, [&] { return pool.open(); });
  const std::vector<int64_t> tokens(100, 1);
  std::vector<float> out(200);
  const auto step = [&] { ASSERT_EQ(pool.step(ids, {tokens}, {out}), Status::kOk); };
  for (int i = 0; i < 2; ++i) step();
  auto calls = calls_of(step);
  EXPECT_EQ(calls["cudaGraphLaunch"], 1);
  EXPECT_EQ(calls["cudaLaunchKernel"], 2) << "the states into the batch, and out of it";
  EXPECT_EQ(calls["copy to device"], 2) << "the streams' addresses, and the input";
  EXPECT_EQ(calls["copy to host"], 2) << "the output, and whether an index was bad";
}

TEST_F(Steps, ABufferOnAnotherGpuIsRefused) {
  Prepared prepared({});
  const Tensor elsewhere = zeros({20}, kFloat32, {DeviceType::kCuda, 1});
  EXPECT_EQ(prepared.session.step({prepared.tokens}, {buffer_of(elsewhere)}), Status::kBadBuffers);
  EXPECT_THAT(prepared.session.last_error(), HasSubstr("output 'y' is on cuda:1"));
}

TEST_F(Steps, ThePersistentKernelKeepsWithinASmallDevice) {
  control().settings.multiprocessors = 6;
  control().settings.shared_bytes = 48 << 10;
  const Recurrent op{Recurrent::Cell::kLstm, 2, Recurrent::Direction::kBidirectional};
  const Tensors operands = operands_of(op, {.lengths = {5, 0, 2, 4, 5, 1, 3}, .hidden = 128});
  EXPECT_EQ(
      calls_of([&] { expect_persistent_as_on_cpu(op, operands); })["cudaLaunchCooperativeKernel"],
      2);
  control().settings.cooperates = false;
  EXPECT_EQ(
      calls_of([&] { expect_in_session_as_on_cpu(op, operands, kAllPaths); })["cudnnRNNForward"],
      1);
}

TEST_F(Steps, ADeviceWithoutMemoryPoolsAllocatesPlainly) {
  // No other test uses this device, which is asked only once.
  constexpr Device kThird{DeviceType::kCuda, 2};
  control().settings.devices = 3;
  control().settings.has_pools = false;
  const size_t bytes = control().live_bytes;
  auto calls = calls_of(
      [&] { on_new_thread([&] { expect_same(ones({3}, kFloat32, kThird) * 2, full({3}, 2)); }); });
  EXPECT_GT(calls["cudaMalloc"], 0);
  EXPECT_EQ(calls["cudaFree"], calls["cudaMalloc"]);
  EXPECT_EQ(control().live_bytes, bytes);
}

}  // namespace
}  // namespace revenant::cuda
