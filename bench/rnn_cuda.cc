#include "revenant/bench/rnn_cuda.h"

#include "benchmark/benchmark.h"
#include "revenant/bench/rnn_model.h"
#include "revenant/cuda/cuda.h"

namespace revenant::bench {
namespace {

struct Mode {
  const char* name;
  bool exported;
  bool approximate_gates;
};
constexpr Mode kModes[] = {
    {"/eager", false, false}, {"/exported", true, false}, {"/approximate", true, true}};

// Inputs and results stay on the device, and each call is waited for.
void time_on_device(benchmark::State& state, const RnnShape& shape, Device device,
                    const Mode& mode) {
  cuda::allow_approximate_gates(mode.approximate_gates);
  const RnnModel model(RnnProblem(shape), kFloat32, device);
  Session session{Model(model.export_program())};
  const auto run = [&] {
    benchmark::DoNotOptimize(mode.exported ? session.run(model.inputs()) : model.forward());
    cuda::synchronize(device);
  };
  run();
  for ([[maybe_unused]] auto iteration : state) run();
  state.counters["GFLOP"] = {shape.flops() / 1e9, benchmark::Counter::kIsIterationInvariantRate};
  // So that another program can time the same shape.
  std::string label;
  for (const int64_t size : {shape.gates(), shape.input, shape.hidden, shape.layers,
                             shape.directions, shape.batch, shape.length}) {
    label += (label.empty() ? "" : ",") + std::to_string(size);
  }
  state.SetLabel(label);
}

}  // namespace

void register_cuda_benchmarks(Device device) {
  cuda::enable(device);
  cuda::set_device(device);
  benchmark::AddCustomContext("device", cuda::device_name(device));
  benchmark::AddCustomContext("label", "gates,input,hidden,layers,directions,batch,length");
  for (const RnnShape& shape : named_shapes()) {
    for (const Mode& mode : kModes) {
      benchmark::RegisterBenchmark(shape.name + mode.name, time_on_device, shape, device, mode)
          ->UseRealTime()
          ->Unit(benchmark::kMicrosecond);
    }
  }
}

}  // namespace revenant::bench
