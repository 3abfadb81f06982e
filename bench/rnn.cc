// Times the ten named shapes, eager and exported, and times export itself.
// With --device cuda[:N], times the shapes on that GPU.
#include <ctime>
#include <iostream>
#include <string_view>

#include "benchmark/benchmark.h"
#include "revenant/bench/rnn_cuda.h"
#include "revenant/bench/rnn_model.h"
#include "revenant/bench/rnn_peak.h"

namespace revenant::bench {
namespace {

template <typename Run>
void time_runs(benchmark::State& state, const RnnShape& shape, double peak, const Run& run) {
  run();
  const std::clock_t start = std::clock();
  for ([[maybe_unused]] auto iteration : state) run();
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
  const double rate = shape.flops() * static_cast<double>(state.iterations()) / seconds;
  state.counters["GFLOP/s"] = rate / 1e9;
  state.counters["% of peak"] = 100 * rate / peak;
}

void time_eager(benchmark::State& state, const RnnShape& shape, double peak) {
  const RnnModel model{RnnProblem(shape)};
  time_runs(state, shape, peak, [&] { benchmark::DoNotOptimize(model.forward()); });
}

void time_exported(benchmark::State& state, const RnnShape& shape, double peak) {
  RnnSession session{RnnModel(RnnProblem(shape))};
  time_runs(state, shape, peak, [&] { session.step(); });
}

void time_export(benchmark::State& state) {
  const RnnModel model{RnnProblem({"", Cell::kLstm, 40, 128, 2, 1, 1, state.range(0)})};
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(model.export_program());
}

void register_benchmarks() {
  const double peak = measure_fma_peak();
  benchmark::AddCustomContext("simd_target", simd_target());
  benchmark::AddCustomContext("fma_peak_gflop_per_s", std::to_string(peak / 1e9));
  for (const RnnShape& shape : named_shapes()) {
    benchmark::RegisterBenchmark(shape.name + "/eager", time_eager, shape, peak)
        ->Unit(benchmark::kMicrosecond);
    benchmark::RegisterBenchmark(shape.name + "/exported", time_exported, shape, peak)
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RegisterBenchmark("export_two_layer_lstm", time_export)
      ->ArgName("length")
      ->Arg(20)
      ->Arg(20000)
      ->Unit(benchmark::kMicrosecond);
}

}  // namespace
}  // namespace revenant::bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  const bool has_device = argc == 3 && std::string_view(argv[1]) == "--device";
  if (!has_device && benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  try {
    const revenant::Device device = revenant::parse_device(has_device ? argv[2] : "cpu");
    if (device == revenant::kCpu) {
      revenant::bench::register_benchmarks();
    } else {
      revenant::bench::register_cuda_benchmarks(device);
    }
    benchmark::RunSpecifiedBenchmarks();
  } catch (const revenant::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
  benchmark::Shutdown();
  return 0;
}
