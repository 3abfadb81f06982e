// How the kernels read each format of packed weights, and multiply by it.

// Highway includes this once per target.
#if defined(REVENANT_TENSOR_CPU_GEMM_WEIGHTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REVENANT_TENSOR_CPU_GEMM_WEIGHTS_INL_H_
#undef REVENANT_TENSOR_CPU_GEMM_WEIGHTS_INL_H_
#else
#define REVENANT_TENSOR_CPU_GEMM_WEIGHTS_INL_H_
#endif

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<FloatTag>;
using ShortTag = hn::Repartition<int16_t, FloatTag>;

// A right-hand matrix as strips of one vector's width. A term is a row, or for int8 two rows.
template <typename Weight>
struct Strips {
  // Term k of strip v is at data + k * step + v * strip_stride.
  const Weight* data;
  int64_t step;
  int64_t strip_stride;
  int64_t columns;

  // The strips from that column on.
  HWY_INLINE Strips from(int64_t column) const {
    return {data + column / kFloatLanes * strip_stride, step, strip_stride, columns - column};
  }
  // The terms from that one on.
  HWY_INLINE Strips below(int64_t term) const {
    return {data + term * step, step, strip_stride, columns};
  }
};

template <typename Weight>
HWY_INLINE Strips<Weight> strips_of(const PackedView& b) {
  return {reinterpret_cast<const Weight*>(b.strips),
          std::is_same_v<Weight, int8_t> ? 2 * kFloatLanes : kFloatLanes,
          b.bytes_per_column * (kFloatLanes / int64_t{sizeof(Weight)}), b.columns};
}

template <typename Weight>
struct Arithmetic {
  using Sum = Floats;

  static HWY_INLINE Sum zero() { return hn::Zero(kFloats); }
  static HWY_INLINE Floats load(const float* from) { return hn::LoadU(kFloats, from); }
  static HWY_INLINE Floats load(const hwy::bfloat16_t* from) {
    return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<hwy::bfloat16_t, FloatTag>(), from));
  }
  static HWY_INLINE Sum multiply_add(Floats value, Floats weights, Sum sum) {
    return hn::MulAdd(value, weights, sum);
  }
  static HWY_INLINE Floats as_floats(Sum sum) { return sum; }
};

// Turning each int8 into a float would take longer than reading a float from L2. So each value of A
// is the bits of two int16, made by to_fixed_point(), and the sums are integers.
template <>
struct Arithmetic<int8_t> {
  using Sum = hn::Vec<IntTag>;

  static HWY_INLINE Sum zero() { return hn::Zero(IntTag()); }
  static HWY_INLINE hn::Vec<ShortTag> load(const int8_t* from) {
    return hn::PromoteTo(ShortTag(), hn::LoadU(hn::Rebind<int8_t, ShortTag>(), from));
  }
  static HWY_INLINE Sum multiply_add(Floats pair, hn::Vec<ShortTag> weights, Sum sum) {
    return hn::Add(sum, hn::WidenMulPairwiseAdd(IntTag(), hn::BitCast(ShortTag(), pair), weights));
  }
  static HWY_INLINE Floats as_floats(Sum sum) { return hn::ConvertTo(kFloats, sum); }
};

// The most products of an int16 and an int8 whose sum always fits an int32.
inline constexpr int64_t kMaxFixedPointDepth = 512;

// Writes `count` values as int16, padded with zeros to two whole vectors, and returns the step
// between levels. That is NaN unless all values are finite. The rounding is 258 times finer than
// that of the weights.
HWY_INLINE float to_fixed_point(const float* values, int64_t count, float* pairs) {
  constexpr float kLevels = std::numeric_limits<int16_t>::max();
  const IntTag ints;
  // As integers, magnitudes keep their order, and NaN comes last.
  auto top = hn::BitCast(ints, hn::Set(kFloats, kLevels * std::numeric_limits<float>::min()));
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    top = hn::Max(top, hn::BitCast(ints, hn::Abs(load_up_to(values + i, count - i))));
  }
  const auto largest = std::bit_cast<float>(hn::ReduceMax(ints, top));
  const Floats factor = hn::Set(kFloats, kLevels / largest);
  for (int64_t i = 0; i < count; i += 2 * kFloatLanes, pairs += kFloatLanes) {
    const int64_t second = std::min<int64_t>(i + kFloatLanes, count);
    const auto low = hn::NearestInt(hn::Mul(load_up_to(values + i, count - i), factor));
    const auto high = hn::NearestInt(hn::Mul(load_up_to(values + second, count - second), factor));
    hn::Store(hn::BitCast(kFloats, hn::OrderedDemote2To(ShortTag(), low, high)), kFloats, pairs);
  }
  return largest <= std::numeric_limits<float>::max() ? largest / kLevels
                                                      : std::numeric_limits<float>::quiet_NaN();
}

}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
