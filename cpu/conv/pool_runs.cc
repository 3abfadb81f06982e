#include "revenant/cpu/conv/pool_runs.h"

#include <algorithm>
#include <cmath>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/conv/pool_runs.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

// Stands for a stride between windows that no shuffle is written for.
constexpr int kAnyStride = INT32_MAX;
// So many terms are added up before they join the total, which keeps long sums accurate.
constexpr int64_t kTermsPerRound = 32;

// kVectors vectors of D along each run. The last of them overlap those before.
template <bool kIsMax, class D, int kVectors, int kStride>
HWY_NOINLINE void pool_vectors(const WindowRuns& given, float divisor) {
  const D d;
  const hn::RebindToSigned<D> ints;
  constexpr int64_t kLanes = hn::MaxLanes(D());
  const WindowRuns runs = given;
  // A gather takes no negative offset, so a reversed input is read from its last lane.
  const int32_t base_lane = runs.x_lane < 0 ? kLanes - 1 : 0;
  const auto offsets =
      hn::Mul(hn::Iota(ints, -base_lane), hn::Set(ints, static_cast<int32_t>(runs.x_lane)));
  const auto load = [&](const float* first) HWY_ATTR {
    if constexpr (kStride == kAnyStride) {
      return hn::GatherIndex(d, first + base_lane * runs.x_lane, offsets);
    } else {
      return load_strided<kStride>(d, first);
    }
  };
  for (int64_t run = 0; run < runs.count; ++run) {
    for (int64_t next = 0; next < runs.length; next += kVectors * kLanes) {
      const int64_t first = std::min(next, runs.length - kVectors * kLanes);
      const float* x = runs.x + run * runs.x_step + first * runs.x_lane;
      hn::Vec<D> pooled[kVectors];
      hn::Vec<D> earlier[kVectors];
      REVENANT_UNROLL
      for (int64_t v = 0; v < kVectors; ++v)
        pooled[v] = earlier[v] = hn::Set(d, kIsMax ? -INFINITY : 0);
      int64_t count = 0;
      for (const ConvTerm& term : runs.terms) {
        const bool ends_round = !kIsMax && ++count % kTermsPerRound == 0;
        REVENANT_UNROLL
        for (int64_t v = 0; v < kVectors; ++v) {
          const auto input = load(x + term.x + v * kLanes * runs.x_lane);
          pooled[v] = kIsMax ? hn::IfThenElse(hn::IsNaN(input), input, at_least(pooled[v], input))
                             : hn::Add(pooled[v], input);
          if (!ends_round) continue;
          earlier[v] = hn::Add(earlier[v], pooled[v]);
          pooled[v] = hn::Zero(d);
        }
      }
      REVENANT_UNROLL
      for (int64_t v = 0; v < kVectors; ++v) {
        hn::StoreU(
            kIsMax ? pooled[v] : hn::Div(hn::Add(earlier[v], pooled[v]), hn::Set(d, divisor)), d,
            runs.y + run * runs.y_step + first + v * kLanes);
      }
    }
  }
}

template <bool kIsMax, int kLanes = kFloatLanes>
HWY_INLINE void pool(const WindowRuns& runs, float divisor) {
  using D = hn::CappedTag<float, kLanes>;
  if (kLanes == kFloatLanes && runs.x_lane == 1 && runs.length % (2 * kFloatLanes) == 0)
    return pool_vectors<kIsMax, FloatTag, 2, 1>(runs, divisor);
  if (runs.length >= kLanes) {
    if (runs.x_lane == 1) return pool_vectors<kIsMax, D, 1, 1>(runs, divisor);
    if (runs.x_lane == 2) return pool_vectors<kIsMax, D, 1, 2>(runs, divisor);
    if (runs.x_lane == 4) return pool_vectors<kIsMax, D, 1, 4>(runs, divisor);
    if (std::abs(runs.x_lane) < INT32_MAX / (kLanes * int64_t{sizeof(float)}))
      return pool_vectors<kIsMax, D, 1, kAnyStride>(runs, divisor);
  }
  if constexpr (kLanes > 4) return pool<kIsMax, 4>(runs, divisor);
  pool_vectors<kIsMax, hn::CappedTag<float, 1>, 1, 1>(runs, divisor);
}

void largest(const WindowRuns& runs) { pool<true>(runs, 1); }
void divided_sum(const WindowRuns& runs, float divisor) { pool<false>(runs, divisor); }

const PoolKernels* target_pool_kernels() {
  static constexpr PoolKernels kKernels{largest, divided_sum};
  return &kKernels;
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_pool_kernels);

const PoolKernels& pool_kernels() { return *HWY_DYNAMIC_DISPATCH(target_pool_kernels)(); }

}  // namespace revenant::cpu
#endif
