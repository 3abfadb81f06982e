// Times the ten named shapes, eager and exported, and times export itself.
#include <ctime>

#include "benchmark/benchmark.h"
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
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  revenant::bench::register_benchmarks();
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
  return 0;
}
