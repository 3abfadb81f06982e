#include "revenant/bench/rnn_peak.h"

#include <algorithm>
#include <chrono>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/rnn_peak.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::bench::HWY_NAMESPACE {
namespace {

namespace simd = cpu::HWY_NAMESPACE;
namespace hn = hwy::HWY_NAMESPACE;

// Returns the number of operations done.
double multiply_and_add() {
  // Enough independent chains to hide the latency of every unit, yet all in registers.
  constexpr int kChains = HWY_REGISTERS * 3 / 4;
  constexpr int kRounds = 200000;
  volatile float opaque = 0.5F;
  const simd::Floats half = hn::Set(simd::kFloats, opaque);
  simd::Floats chains[kChains];
  REVENANT_UNROLL
  for (simd::Floats& chain : chains) chain = hn::Set(simd::kFloats, opaque);
  for (int round = 0; round < kRounds; ++round) {
    REVENANT_UNROLL
    for (simd::Floats& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  REVENANT_UNROLL
  for (const simd::Floats& chain : chains) opaque = hn::ReduceSum(simd::kFloats, chain);
  return 2.0 * kChains * kRounds * simd::kFloatLanes;
}

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace revenant::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::bench {

HWY_EXPORT(multiply_and_add);
HWY_EXPORT(target_name);

double measure_fma_peak() {
  using Clock = std::chrono::steady_clock;
  double peak = 0;
  for (int attempt = 0; attempt < 100; ++attempt) {
    const Clock::time_point start = Clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_and_add)();
    peak = std::max(peak, operations / std::chrono::duration<double>(Clock::now() - start).count());
  }
  return peak;
}

const char* simd_target() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace revenant::bench
#endif
