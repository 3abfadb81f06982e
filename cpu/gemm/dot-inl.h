// Products of a few rows with weights in [out, in] layout, as dot products, with no packing.

// Highway includes this once per target.
#if defined(REVENANT_TENSOR_CPU_GEMM_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REVENANT_TENSOR_CPU_GEMM_DOT_INL_H_
#undef REVENANT_TENSOR_CPU_GEMM_DOT_INL_H_
#else
#define REVENANT_TENSOR_CPU_GEMM_DOT_INL_H_
#endif

#include <algorithm>
#include <cstdint>

#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {

inline constexpr int kDotColumns = 4;
inline constexpr int kMaxDotRows = HWY_REGISTERS >= 32 ? 4 : 2;
using QuadTag = hn::Full128<float>;

// Adds up the 128-bit blocks of a vector.
template <class D>
HWY_INLINE hn::Vec<QuadTag> sum_of_blocks(D d, hn::Vec<D> values) {
  if constexpr (hn::MaxLanes(d) == kDotColumns) {
    return values;
  } else {
    const hn::Half<D> half;
    return sum_of_blocks(half, hn::Add(hn::LowerHalf(half, values), hn::UpperHalf(half, values)));
  }
}

// The sum of the lanes of each of four vectors.
HWY_INLINE hn::Vec<QuadTag> sums_of_lanes(const Floats (&v)[kDotColumns]) {
  const Floats even =
      hn::Add(hn::InterleaveLower(kFloats, v[0], v[2]), hn::InterleaveUpper(kFloats, v[0], v[2]));
  const Floats odd =
      hn::Add(hn::InterleaveLower(kFloats, v[1], v[3]), hn::InterleaveUpper(kFloats, v[1], v[3]));
  return sum_of_blocks(kFloats, hn::Add(hn::InterleaveLower(kFloats, even, odd),
                                        hn::InterleaveUpper(kFloats, even, odd)));
}

template <int kRows>
HWY_INLINE void add_products(const MatrixView<float>& a, const float* const (&b)[kDotColumns],
                             int64_t k, int64_t lanes, Floats (&sums)[kRows][kDotColumns]) {
  REVENANT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Floats values = load_up_to(a.data + r * a.row_stride + k, lanes);
    REVENANT_UNROLL
    for (int j = 0; j < kDotColumns; ++j) {
      sums[r][j] = hn::MulAdd(values, load_up_to(b[j] + k, lanes), sums[r][j]);
    }
  }
}

// kRows rows by `count` columns, at most four.
template <int kRows>
HWY_INLINE void dot_tile(const MatrixView<float>& a, const MatrixView<float>& b, int64_t column,
                         int64_t count, const GemmOutput<float>& c) {
  const float* columns[kDotColumns];
  Floats sums[kRows][kDotColumns];
  REVENANT_UNROLL
  for (int j = 0; j < kDotColumns; ++j) {
    columns[j] = b.data + (column + std::min<int64_t>(j, count - 1)) * b.column_stride;
    REVENANT_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][j] = hn::Zero(kFloats);
  }
  int64_t k = 0;
  for (; k + kFloatLanes <= a.columns; k += kFloatLanes) {
    add_products(a, columns, k, kFloatLanes, sums);
  }
  if (k < a.columns) add_products(a, columns, k, a.columns - k, sums);

  const QuadTag quad;
  REVENANT_UNROLL
  for (int r = 0; r < kRows; ++r) {
    auto result = sums_of_lanes(sums[r]);
    if (c.bias) result = hn::Add(result, hn::LoadN(quad, c.bias + column, count));
    if (c.addend) {
      result = hn::Add(result, hn::LoadN(quad, c.addend + r * c.addend_row_stride + column, count));
    }
    if (c.activation == GemmActivation::kRelu) result = relu(quad, result);
    float* to = c.data + r * c.row_stride + column;
    if (count == kDotColumns) {
      hn::StoreU(result, quad, to);
    } else {
      store_up_to(hn::ResizeBitCast(kFloats, result), to, count);
    }
  }
}

// Needs rows of A and columns of B that are contiguous. Of the activations, it applies only relu.
template <int kRows = kMaxDotRows>
HWY_NOINLINE void multiply_by_dots(MatrixView<float> a, const MatrixView<float>& b,
                                   GemmOutput<float> c) {
  for (; a.rows >= kRows; a = a.row_range(kRows, a.rows - kRows), c = c.from(kRows, 0)) {
    int64_t j = 0;
    for (; j + kDotColumns <= b.columns; j += kDotColumns) dot_tile<kRows>(a, b, j, kDotColumns, c);
    if (j < b.columns) dot_tile<kRows>(a, b, j, b.columns - j, c);
  }
  if constexpr (kRows > 1) {
    if (a.rows > 0) multiply_by_dots<kRows / 2>(a, b, c);
  }
}

}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
