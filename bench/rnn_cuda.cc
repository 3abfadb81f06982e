#include "revenant/bench/rnn_cuda.h"

#include "benchmark/benchmark.h"
#include "revenant/bench/detector.h"
#include "revenant/bench/rnn_model.h"
#include "revenant/cuda/counters.h"
#include "revenant/cuda/cuda.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/tensor/cuda_paths.h"
#include "revenant/tensor/functions.h"

namespace revenant::bench {
namespace {

// The paths that can make a step faster, each alone, between none and all.
const std::vector<std::string> kModes{"none", "persistent_kernel", "fusion", "graphs", "all"};

CudaOptions options_of(const std::string& mode) {
  CudaOptions options;
  choose_cuda_paths({&mode, 1}, options);
  return options;
}

// Runs a benchmark, and notes whether the paths that may give way were taken.
template <typename Make>
void time_calls(benchmark::State& state, const Make& make) {
  constexpr int kWarmUp = 8;  // Until graphs have been captured.
  const int64_t kernels = cuda::persistent_kernels_prepared;
  const int64_t graphs = cuda::steps_captured;
  auto call = make();
  for (int i = 0; i < kWarmUp; ++i) call();
  for ([[maybe_unused]] auto iteration : state) call();
  state.counters["own kernels"] = static_cast<double>(cuda::persistent_kernels_prepared - kernels);
  state.counters["graphs"] = static_cast<double>(cuda::steps_captured - graphs);
}

void expect_ok(Status status, std::string_view message) {
  if (status != Status::kOk) throw Error(ErrorKind::kDevice, std::string(message));
}

// So that another program can time the same shape.
std::string label_of(const RnnShape& shape) {
  std::string label;
  for (const int64_t size : {shape.gates(), shape.input, shape.hidden, shape.layers,
                             shape.directions, shape.batch, shape.length}) {
    label += (label.empty() ? "" : ",") + std::to_string(size);
  }
  return label;
}

// In these two, inputs and results stay on the device, and each call is waited for.
void time_eager(benchmark::State& state, const RnnShape& shape, Device device) {
  const RnnModel model(RnnProblem(shape), kFloat32, device);
  time_calls(state, [&] {
    return [&] {
      benchmark::DoNotOptimize(model.forward());
      cuda::synchronize(device);
    };
  });
  state.SetLabel(label_of(shape));
}

void time_steps(benchmark::State& state, const RnnShape& shape, Device device,
                const CudaOptions& options) {
  const RnnModel model(RnnProblem(shape), kFloat32, device);
  time_calls(state, [&] {
    return [session = RnnSession(model, {.cuda = options})]() mutable { session.step(); };
  });
  state.SetLabel(label_of(shape));
}

// From samples on the host to a probability on the host.
void time_detector(benchmark::State& state, Device device, const CudaOptions& options) {
  const std::vector<float> frame = randn({kDetectorWindow}).to_vector<float>();
  std::vector<float> speech(1);
  Session session{Model(detector().to(device), {.cuda = options})};
  time_calls(state, [&] {
    session.prepare({{1, kDetectorWindow}});
    return [&] {
      const Status status = session.step({frame}, {speech});
      expect_ok(status, session.last_error());
    };
  });
  state.SetLabel("detector");
}

// One iteration steps every stream once, a batch at a time, on one thread.
void time_pool(benchmark::State& state, Device device) {
  constexpr int64_t kStreams = 102'400;
  const int64_t batch = state.range(0);
  const std::vector<float> frames = randn({kStreams, kDetectorWindow}).to_vector<float>();
  std::vector<float> speech(batch);
  const Model model(detector().to(device), {.cuda = options_of("all")});
  std::optional<StreamPool> pool;
  std::vector<StreamId> streams(kStreams);
  const auto step_all = [&] {
    for (int64_t first = 0; first < kStreams; first += batch) {
      const auto samples =
          std::span(frames).subspan(first * kDetectorWindow, batch * kDetectorWindow);
      const Status status =
          pool.value().step(std::span(streams).subspan(first, batch), {samples}, {speech});
      expect_ok(status, pool.value().last_error());
    }
  };
  time_calls(state, [&] {
    pool.emplace(model, std::vector<InputSpec>{{Dim("batch", {.max = batch}), kDetectorWindow}});
    std::ranges::generate(streams, [&] { return pool.value().open(); });
    return step_all;
  });
  state.counters["streams"] = {kStreams * kDetectorHopSeconds,
                               benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel("pool");
}

template <typename... Arguments>
auto* add(const std::string& name, const Arguments&... arguments) {
  return benchmark::RegisterBenchmark(name, arguments...)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace

void register_cuda_benchmarks(Device device) {
  cuda::enable(device);
  cuda::set_device(device);
  benchmark::AddCustomContext("device", cuda::device_name(device));
  benchmark::AddCustomContext("label", "gates,input,hidden,layers,directions,batch,length");
  std::string defaults;
  for (const CudaPath& path : kCudaPaths) {
    if (CudaOptions().*path.is_on) defaults += std::string(path.name) + " ";
  }
  benchmark::AddCustomContext("paths_on_by_default", defaults);
  for (const RnnShape& shape : named_shapes()) {
    add(shape.name + "/eager", &time_eager, shape, device);
    add(shape.name + "/approximate", &time_steps, shape, device,
        CudaOptions{.approximate_gates = true});
    for (const std::string& mode : kModes)
      add(shape.name + "/" + mode, &time_steps, shape, device, options_of(mode));
  }
  for (const std::string& mode : kModes)
    add("detector/" + mode, &time_detector, device, options_of(mode));
  add("detector/pool", &time_pool, device)->Arg(1024)->Arg(4096)->Arg(25600);
}

}  // namespace revenant::bench
