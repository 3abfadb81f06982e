#include "revenant/cpu/gemm/narrow.h"

#include <algorithm>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/narrow.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Activation = NarrowLayer::Activation;

// One strip of columns, a vector wide.
template <typename D>
struct Strip {
  using Vector = hn::Vec<D>;
  static constexpr D kTag{};
  static constexpr int64_t kWidth = hn::MaxLanes(kTag);
  static constexpr int64_t kTallRows = 8;

  HWY_INLINE Vector load(const float* matrix, int64_t row) const {
    const float* from = matrix + row * layer.columns + column;
    return width == kWidth ? hn::LoadU(kTag, from)
                           : hn::LoadN(kTag, from, static_cast<size_t>(width));
  }

  HWY_INLINE void store(Vector values, float* matrix, int64_t row) const {
    float* to = matrix + row * layer.columns + column;
    if (width == kWidth) return hn::StoreU(values, kTag, to);
    hn::StoreN(values, kTag, to, static_cast<size_t>(width));
  }

  HWY_INLINE void finish(Vector sum, int64_t row) const {
    if (rows.addend != nullptr) sum = hn::Add(sum, load(rows.addend, row));
    const auto is_negative = hn::Lt(sum, hn::Zero(kTag));
    if (layer.activation == Activation::kRelu) sum = hn::IfThenZeroElse(is_negative, sum);
    if (layer.activation == Activation::kLeakyRelu)
      sum = hn::IfThenElse(is_negative, hn::Mul(sum, hn::Set(kTag, layer.slope)), sum);
    store(sum, rows.out, row);
    if (adds_total) store(hn::Add(load(rows.total, row), sum), rows.new_total, row);
  }

  HWY_INLINE void tall_tile(int64_t row) const {
    Vector sums[kTallRows];
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kTallRows; ++r) sums[r] = hn::Load(kTag, weights);
    const float* weight = weights + kWidth;
    for (const NarrowInput& input : inputs) {
      const int64_t stride = input.row_stride;
      for (int64_t group = 0; group < input.groups; ++group) {
        const float* x = input.data + row * stride + group * input.group_stride;
        for (const float* end = x + input.run; x != end; ++x, weight += kWidth) {
          const Vector factors = hn::Load(kTag, weight);
          HWY_UNROLL(8)
          for (int64_t r = 0; r < kTallRows; ++r)
            sums[r] = hn::MulAdd(hn::Set(kTag, x[r * stride]), factors, sums[r]);
        }
      }
    }
    // Through memory, so that there is one copy of finish().
    HWY_ALIGN float tile[kTallRows * kWidth];
    HWY_UNROLL(8)
    for (int64_t r = 0; r < kTallRows; ++r) hn::Store(sums[r], kTag, tile + r * kWidth);
    HWY_UNROLL(1)
    for (int64_t r = 0; r < kTallRows; ++r) finish(hn::Load(kTag, tile + r * kWidth), row + r);
  }

  // Several sums, so that no multiply waits for the one before it.
  HWY_INLINE void single_row(int64_t row) const {
    constexpr int64_t kSums = 4;
    Vector sums[kSums] = {hn::Zero(kTag), hn::Zero(kTag), hn::Zero(kTag), hn::Load(kTag, weights)};
    const float* weight = weights + kWidth;
    for (const NarrowInput& input : inputs) {
      for (int64_t group = 0; group < input.groups; ++group) {
        const float* x = input.data + row * input.row_stride + group * input.group_stride;
        int64_t left = input.run;
        for (; left >= kSums; left -= kSums, x += kSums, weight += kSums * kWidth) {
          HWY_UNROLL(4)
          for (int64_t i = 0; i < kSums; ++i)
            sums[i] = hn::MulAdd(hn::Set(kTag, x[i]), hn::Load(kTag, weight + i * kWidth), sums[i]);
        }
        HWY_UNROLL(3)
        for (int64_t i = 0; i < kSums - 1; ++i) {
          if (i >= left) break;
          sums[i] = hn::MulAdd(hn::Set(kTag, x[i]), hn::Load(kTag, weight + i * kWidth), sums[i]);
        }
        weight += left * kWidth;
      }
    }
    finish(hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])), row);
  }

  // Copies, which a store to the result cannot change.
  NarrowLayer layer;
  std::span<const NarrowInput> inputs;
  NarrowRows rows;
  const float* weights;
  int64_t column;
  int64_t width;
  bool adds_total;
};

// Over all rows at once, which fills the vectors however narrow the rows are.
HWY_NOINLINE void squash(const NarrowRows& rows, int64_t count, bool is_tanh) {
  for (int64_t i = 0; i < count; i += kFloatLanes) {
    const Floats x = load_up_to(rows.out + i, count - i);
    const Floats y = is_tanh ? tanh(kFloats, x) : sigmoid(kFloats, x);
    store_up_to(y, rows.out + i, count - i);
    if (rows.total != nullptr)
      store_up_to(hn::Add(load_up_to(rows.total + i, count - i), y), rows.new_total + i, count - i);
  }
}

template <typename D>
void multiply(const NarrowLayer& layer, std::span<const NarrowInput> inputs,
              const NarrowRows& rows) {
  constexpr int64_t kWidth = Strip<D>::kWidth;
  const bool squashes =
      layer.activation == Activation::kTanh || layer.activation == Activation::kSigmoid;
  for (int64_t column = 0; column < layer.columns; column += kWidth) {
    const Strip<D> strip{layer,
                         inputs,
                         rows,
                         layer.weights + column * (layer.depth + 1),
                         column,
                         std::min(kWidth, layer.columns - column),
                         rows.total != nullptr && !squashes};
    int64_t row = 0;
    for (; row + Strip<D>::kTallRows <= rows.count; row += Strip<D>::kTallRows)
      strip.tall_tile(row);
    for (; row < rows.count; ++row) strip.single_row(row);
  }
  if (squashes) squash(rows, rows.count * layer.columns, layer.activation == Activation::kTanh);
}

// Half of a 512-bit vector would be wasted, and some CPUs take two turns over one.
NarrowKernel target_narrow_kernel(int64_t columns) {
  using Half = hn::CappedTag<float, 8>;
  using Whole = hn::CappedTag<float, 16>;
  if (columns > Strip<Half>::kWidth) return {Strip<Whole>::kWidth, multiply<Whole>};
  return {Strip<Half>::kWidth, multiply<Half>};
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_narrow_kernel);

NarrowKernel narrow_kernel(int64_t columns) {
  return HWY_DYNAMIC_DISPATCH(target_narrow_kernel)(columns);
}

}  // namespace revenant::cpu
#endif
