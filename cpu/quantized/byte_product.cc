#include "revenant/cpu/quantized/byte_product.h"

#include <algorithm>
#include <cmath>
#include <cstring>

// The target that has VNNI, which multiplies and adds 64 pairs of bytes in one instruction.
#define REVENANT_MORE_TARGETS HWY_AVX3_DL
#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/quantized/byte_product.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<FloatTag> kInts;
using Sums = hn::Vec<decltype(kInts)>;

// One panel, with what turns the sums of its columns into results.
class Panel {
 public:
  HWY_INLINE Panel(const ByteProduct& product, int64_t index)
      : product_(product),
        first_(index * kPanelColumns),
        columns_(std::min(kPanelColumns, product.columns - first_)) {
    const hn::Rebind<uint8_t, FloatTag> bytes;
    const hn::Rebind<int8_t, FloatTag> signed_bytes;
    for (int64_t i = 0; i < columns_; i += kFloatLanes) {
      const auto zeros =
          hn::Xor(load(bytes, product.weight_zeros, i), hn::Set(bytes, product.weight_flip));
      const Sums factors = hn::Neg(hn::PromoteTo(kInts, hn::BitCast(signed_bytes, zeros)));
      const Sums centred = hn::MulAdd(hn::Set(kInts, static_cast<int32_t>(product.depth)), factors,
                                      hn::LoadU(kInts, product.column_sums + first_ + i));
      hn::Store(factors, kInts, row_factors_ + i);
      hn::Store(hn::Mul(hn::Set(kInts, -product.x_zero), centred), kInts, offsets_ + i);
      hn::Store(hn::Mul(hn::Set(kFloats, product.x_scale), load(kFloats, product.scales, i)),
                kFloats, scales_ + i);
      hn::Store(load(kFloats, product.biases, i), kFloats, biases_ + i);
    }
  }

  template <int kRows, int kVectors>
  HWY_INLINE void multiply_rows(int64_t row) const {
    const hn::Repartition<uint8_t, FloatTag> unsigned_bytes;
    const hn::Repartition<int8_t, FloatTag> signed_bytes;
    const int64_t row_bytes = product_.row_bytes;
    for (int64_t column = 0; column < columns_; column += int64_t{kVectors} * kFloatLanes) {
      Sums sums[kRows * kVectors];
      REVENANT_UNROLL
      for (Sums& sum : sums) sum = hn::Zero(kInts);
      const uint8_t* x = product_.x + row * row_bytes;
      const int8_t* weights = product_.panels + first_ * row_bytes + column * kQuad;
      for (int64_t k = 0; k < row_bytes; k += kQuad, weights += kPanelColumns * kQuad) {
        REVENANT_UNROLL
        for (int64_t i = 0; i < kRows; ++i) {
          int32_t quad = 0;
          std::memcpy(&quad, x + i * row_bytes + k, sizeof(quad));
          const auto repeated = hn::BitCast(unsigned_bytes, hn::Set(kInts, quad));
          REVENANT_UNROLL
          for (int64_t v = 0; v < kVectors; ++v) {
            Sums& sum = sums[i * kVectors + v];
            sum = hn::SumOfMulQuadAccumulate(
                kInts, repeated, hn::Load(signed_bytes, weights + v * kFloatLanes * kQuad), sum);
          }
        }
      }
      // Through memory, so that the code which finishes a vector is there only once.
      HWY_ALIGN int32_t stored[kRows][kVectors * kFloatLanes];
      REVENANT_UNROLL
      for (int64_t i = 0; i < int64_t{kRows} * kVectors; ++i)
        hn::Store(sums[i], kInts, stored[i / kVectors] + i % kVectors * kFloatLanes);
      const int64_t count = std::min(columns_ - column, int64_t{kVectors} * kFloatLanes);
      HWY_UNROLL(1)
      for (int64_t i = 0; i < kRows; ++i) finish(stored[i], row + i, column, count);
    }
  }

 private:
  template <typename Tag, typename T>
  HWY_INLINE hn::Vec<Tag> load(Tag tag, const ByColumn<T>& operand, int64_t column) const {
    return operand.each == nullptr
               ? hn::Set(tag, operand.all)
               : hn::LoadN(tag, operand.each + first_ + column, columns_ - column);
  }

  HWY_INLINE void finish(const int32_t* sums, int64_t row, int64_t column, int64_t count) const {
    const Sums row_sum = hn::Set(kInts, product_.row_sums[row]);
    const bool is_scaled = product_.is_scaled;
    float* out = static_cast<float*>(product_.out) + row * product_.columns + first_ + column;
    for (int64_t i = 0; i < count; i += kFloatLanes) {
      const int64_t at = column + i;
      const Sums of_zeros =
          hn::MulAdd(row_sum, hn::Load(kInts, row_factors_ + at), hn::Load(kInts, offsets_ + at));
      const Sums sum = hn::Add(hn::Load(kInts, sums + i), of_zeros);
      const Floats y =
          is_scaled ? hn::MulAdd(hn::ConvertTo(kFloats, sum), hn::Load(kFloats, scales_ + at),
                                 hn::Load(kFloats, biases_ + at))
                    : hn::BitCast(kFloats, sum);
      store_up_to(y, out + i, count - i);
    }
  }

  // The zero points add row_sum * row_factors_[column] + offsets_[column].
  HWY_ALIGN int32_t row_factors_[kPanelColumns];
  HWY_ALIGN int32_t offsets_[kPanelColumns];
  HWY_ALIGN float scales_[kPanelColumns];
  HWY_ALIGN float biases_[kPanelColumns];
  const ByteProduct& product_;
  int64_t first_;
  int64_t columns_;
};

void multiply(const ByteProduct& product, int64_t index) {
  constexpr int kRows = 4;
  constexpr int kVectors = kFloatLanes == 16 ? 4 : 2;  // As the registers allow.
  const Panel panel(product, index);
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) panel.multiply_rows<kRows, kVectors>(row);
  for (; row < product.rows; ++row) panel.multiply_rows<1, 4>(row);
}

int32_t sum(const uint8_t* values, int64_t count) {
  const hn::Repartition<uint8_t, FloatTag> bytes;
  const hn::Repartition<uint64_t, FloatTag> wide;
  auto sums = hn::Zero(wide);
  for (int64_t i = 0; i < count; i += kFloatLanes * kQuad)
    sums = hn::Add(sums, hn::SumsOf8(hn::LoadN(bytes, values + i, count - i)));
  return static_cast<int32_t>(hn::ReduceSum(wide, sums));
}

FloatRange range(const float* values, int64_t count) {
  Floats low = hn::Zero(kFloats);
  Floats high = low;
  auto is_nan = hn::IsNaN(low);
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats x = load_up_to(values + i, count - i);
    low = hn::Min(low, x);
    high = hn::Max(high, x);
    is_nan = hn::Or(is_nan, hn::IsNaN(x));
  }
  if (!hn::AllFalse(kFloats, is_nan)) return {NAN, NAN};
  return {hn::ReduceMin(kFloats, low), hn::ReduceMax(kFloats, high)};
}

void quantize(const float* values, int64_t count, float scale, float zero, uint8_t* out) {
  const hn::Rebind<uint8_t, FloatTag> bytes;
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats steps = hn::Div(load_up_to(values + i, count - i), hn::Set(kFloats, scale));
    const Sums level = hn::ConvertTo(kInts, hn::Add(hn::Round(steps), hn::Set(kFloats, zero)));
    hn::StoreN(hn::DemoteTo(bytes, level), bytes, out + i, count - i);
  }
}

ByteKernels make_byte_kernels() { return {multiply, sum, range, quantize}; }

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(make_byte_kernels);

ByteKernels byte_kernels() { return HWY_DYNAMIC_DISPATCH(make_byte_kernels)(); }

}  // namespace revenant::cpu
#endif
