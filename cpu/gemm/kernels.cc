// Cuts a float32 product into blocks that fit the caches, and those into tiles.
#include "revenant/cpu/gemm/kernels.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#include "revenant/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/gemm/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/cpu/gemm/dot-inl.h"
#include "revenant/cpu/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Matrix = MatrixView<float>;
using Output = GemmOutput<float>;

constexpr int64_t vector_count(int64_t columns) { return hwy::DivCeil(columns, kFloatLanes); }

HWY_NOINLINE void apply_curve(float* data, int64_t row_stride, int64_t rows, int64_t columns,
                              bool is_tanh) {
  if (row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t r = 0; r < rows; ++r) {
    float* row = data + r * row_stride;
    for (int64_t j = 0; j < columns; j += kFloatLanes) {
      const Floats x = load_up_to(row + j, columns - j);
      store_up_to(is_tanh ? tanh(kFloats, x) : sigmoid(kFloats, x), row + j, columns - j);
    }
  }
}

// Applies the activations that tiles leave out, to keep their code small. ReLU is not one of them.
HWY_INLINE void activate(const Output& c, int64_t rows, int64_t columns) {
  if (c.activation == GemmActivation::kSigmoid || c.activation == GemmActivation::kTanh)
    apply_curve(c.data, c.row_stride, rows, columns, c.activation == GemmActivation::kTanh);
}

// Rows as tiles of nearly equal height: `tall` of them have `height` rows, and `low` one fewer.
struct RowSplit {
  int64_t height;
  int64_t tall;
  int64_t low;
};

template <int64_t kTallest>
HWY_INLINE RowSplit split_rows(int64_t rows, int64_t vectors) {
  // Columns that just fill a wide tile would leave a thin one after the tallest tiles.
  constexpr int64_t kWideRows = std::min<int64_t>(HWY_REGISTERS >= 32 ? 6 : 4, kTallest);
  if (rows <= kWideRows) return {rows, 1, 0};
  const bool wide = vectors == tile_vectors(kWideRows);
  const int64_t tiles = wide ? hwy::DivCeil(rows, kWideRows) : hwy::DivCeil(rows, kTallest);
  int64_t height = wide ? kWideRows : kTallest;
  while ((height - 1) * tiles >= rows) --height;
  const int64_t low = height * tiles - rows;
  return {height, tiles - low, low};
}

// Fetches the strips that follow the first `width`, during that many tiles.
template <typename Weight>
HWY_INLINE Prefetcher prefetcher_after(const Strips<Weight>& b, int64_t width, int64_t tiles) {
  const int64_t bytes_per_row = width * b.step * sizeof(Weight);
  const int64_t step = bytes_per_row >> (std::bit_width(static_cast<uint64_t>(tiles)) - 1);
  return {reinterpret_cast<const char*>(b.data + width * b.strip_stride),
          std::min<int64_t>(step, 64)};
}

// Multiplies rows of A that stay in cache while B passes by once.
template <typename Weight>
HWY_INLINE void multiply_block(const Matrix& a, const Strips<Weight>& b, const Output& c,
                               const float* row_scales = nullptr,
                               const float* column_scales = nullptr) {
  const int64_t vectors = vector_count(b.columns);
  const RowSplit rows = split_rows<kMaxRowsFor<Weight>>(a.rows, vectors);
  const int64_t widest = tile_vectors(rows.height);
  for (int64_t v = 0, width = 0; v < vectors; v += width) {
    const int64_t left = vectors - v;
    width = left >= 2 * widest ? widest : (left > widest ? (left + 1) / 2 : left);
    const int64_t column = v * kFloatLanes;
    Tiles<Weight> tiles{
        .a = a,
        .b = b.from(column),
        .count = rows.tall,
        .last_lanes = std::min<int64_t>(kFloatLanes, b.columns - (v + width - 1) * kFloatLanes),
        .c = c.from(0, column),
        .next = prefetcher_after(b.from(column), width, rows.tall + rows.low),
        .row_scales = row_scales,
        .column_scales = column_scales ? column_scales + column : nullptr};
    tile_kernel<Weight>(rows.height, width)(tiles);
    if (rows.low == 0) continue;
    tiles.a.data += rows.tall * rows.height * a.row_stride;
    tiles.count = rows.low;
    // The low tiles go on fetching from where the tall ones stopped.
    tiles.next.address += rows.tall * a.columns * tiles.next.step;
    if (row_scales) tiles.row_scales += rows.tall * rows.height;
    tiles.c = c.from(rows.tall * rows.height, column);
    tile_kernel<Weight>(rows.height - 1, width)(tiles);
  }
  activate(c, a.rows, b.columns);
}

// The output for the part of a product that covers `count` of `depth` terms, from `first` on.
HWY_INLINE Output partial_output(Output c, int64_t first, int64_t count, int64_t depth) {
  if (first > 0) {
    c.bias = nullptr;
    c.addend = c.data;
    c.addend_row_stride = c.row_stride;
  }
  if (first + count < depth) c.activation = GemmActivation::kNone;
  return c;
}

template <typename Weight>
HWY_NOINLINE void multiply_strips(const Matrix& a, const Strips<Weight>& b, const Output& c) {
  if (a.rows <= kMaxTileRows) return multiply_block(a, b, c);
  // A block of A takes half of the smallest common L2, and the strips in use a quarter.
  constexpr int64_t kMaxDepth = 1024;
  constexpr int64_t kBlockFloats = 64 * 1024;
  constexpr int64_t kRowMultiple = 24;
  int64_t k = 0;
  do {
    const int64_t depth = std::min(kMaxDepth, a.columns - k);
    const Strips<Weight> part = b.below(k);
    const Output sums = partial_output(c, k, depth, a.columns);
    const int64_t most = hwy::RoundUpTo(kBlockFloats / std::max<int64_t>(depth, 256), kRowMultiple);
    for (int64_t row = 0, rows = 0; row < a.rows; row += rows) {
      rows = a.rows - row <= most + most / 4 ? a.rows - row : most;
      multiply_block(a.row_range(row, rows).column_range(k, depth), part, sums.from(row, 0));
    }
    k += depth;
  } while (k < a.columns);
}

// Converts one piece of A after another to fixed point, on the stack.
HWY_NOINLINE void multiply_by_int8(const Matrix& a, const PackedView& b, const Output& c) {
  constexpr int64_t kMaxRows = 32;
  constexpr int64_t kStride = kMaxFixedPointDepth / 2 + kColumnAlignment;
  HWY_ALIGN float pairs[kMaxRows * kStride];
  float contiguous[kMaxFixedPointDepth];
  float scales[kMaxRows];
  for (int64_t row = 0; row < a.rows; row += kMaxRows) {
    const int64_t rows = std::min(kMaxRows, a.rows - row);
    int64_t k = 0;
    do {
      const int64_t depth = std::min(kMaxFixedPointDepth, a.columns - k);
      for (int64_t r = 0; r < rows; ++r) {
        const float* values = a.data + (row + r) * a.row_stride + k * a.column_stride;
        if (a.column_stride != 1) {
          for (int64_t i = 0; i < depth; ++i) contiguous[i] = values[i * a.column_stride];
          values = contiguous;
        }
        scales[r] = to_fixed_point(values, depth, pairs + r * kStride);
      }
      multiply_block({pairs, rows, (depth + 1) / 2, kStride}, strips_of<int8_t>(b).below(k / 2),
                     partial_output(c.from(row, 0), k, depth, a.columns), scales, b.scales);
      k += depth;
    } while (k < a.columns);
  }
}

void multiply_packed(const Matrix& a, const PackedView& b, const Output& c) {
  if (a.rows > 0) multiply_strips(a, strips_of<float>(b), c);
}

void multiply_small_weights(const Matrix& a, const PackedView& b, const Output& c) {
  if (a.rows == 0) return;
  if (b.format == PackedFormat::kInt8) return multiply_by_int8(a, b, c);
  multiply_strips(a, strips_of<hwy::bfloat16_t>(b), c);
}

// Packs contiguous columns by transposing squares.
void pack_transposed(const float* const* columns, int64_t rows, float* strip) {
  for (int64_t k = 0; k < rows; k += kFloatLanes) {
    const int64_t count = rows - k;
    Floats square[kFloatLanes];
    REVENANT_UNROLL
    for (int j = 0; j < kFloatLanes; ++j) {
      square[j] = columns[j] ? load_up_to(columns[j] + k, count) : hn::Zero(kFloats);
    }
    transpose_square(square);
    REVENANT_UNROLL
    for (int i = 0; i < kFloatLanes; ++i) {
      if (i < count) hn::Store(square[i], kFloats, strip + (k + i) * kFloatLanes);
    }
  }
}

void pack_strip(const float* const* columns, int64_t rows, int64_t row_stride, float* strip) {
  if (row_stride == 1) return pack_transposed(columns, rows, strip);
  // Neighbours in a row-major matrix, followed only by padding, are copied as one vector.
  int64_t neighbours = 0;
  while (neighbours < kFloatLanes && columns[0] && columns[neighbours] == columns[0] + neighbours) {
    ++neighbours;
  }
  if (neighbours > 0 && std::count(columns + neighbours, columns + kFloatLanes, nullptr) ==
                            kFloatLanes - neighbours) {
    for (int64_t k = 0; k < rows; ++k, strip += kFloatLanes) {
      hn::Store(load_up_to(columns[0] + k * row_stride, neighbours), kFloats, strip);
    }
    return;
  }
  for (int64_t k = 0; k < rows; ++k) {
    for (int j = 0; j < kFloatLanes; ++j) *strip++ = columns[j] ? columns[j][k * row_stride] : 0.0F;
  }
}

void pack_strips(const Matrix& b, float* strip) {
  for (int64_t first = 0; first < b.columns; first += kFloatLanes, strip += b.rows * kFloatLanes) {
    const float* columns[kFloatLanes];
    for (int j = 0; j < kFloatLanes; ++j) {
      columns[j] = first + j < b.columns ? b.data + (first + j) * b.column_stride : nullptr;
    }
    pack_strip(columns, b.rows, b.row_stride, strip);
  }
}

// Packs one piece of B after another on the stack.
HWY_NOINLINE void multiply_packing(const Matrix& a, const Matrix& b, const Output& c) {
  constexpr int64_t kBufferFloats = 9 * 1024;
  constexpr int64_t kGroup = int64_t{tile_vectors(kMaxTileRows)} * kFloatLanes;
  constexpr int64_t kMaxDepth = kBufferFloats / kGroup;
  HWY_ALIGN float buffer[kBufferFloats];
  const int64_t parts = std::max<int64_t>(hwy::DivCeil(a.columns, kMaxDepth), 1);
  const int64_t part_depth = hwy::RoundUpTo(hwy::DivCeil(a.columns, parts), kFloatLanes);
  const int64_t part_width = kMaxDepth / std::max<int64_t>(part_depth, 1) * kGroup;
  for (int64_t column = 0; column < b.columns; column += part_width) {
    const int64_t width = std::min(part_width, b.columns - column);
    int64_t k = 0;
    do {
      const int64_t depth = std::min(part_depth, a.columns - k);
      pack_strips(b.row_range(k, depth).column_range(column, width), buffer);
      multiply_strips(a.column_range(k, depth),
                      Strips<float>{buffer, kFloatLanes, depth * kFloatLanes, width},
                      partial_output(c.from(0, column), k, depth, a.columns));
      k += depth;
    } while (k < a.columns);
  }
}

// For contiguous rows of `b` that are narrower than a vector, as a head of attention has.
void multiply_narrow_rows(const Matrix& a, const Matrix& b, const Output& c) {
  for (int64_t row = 0; row < a.rows; ++row) {
    const float* x = a.data + row * a.row_stride;
    const Output to = c.from(row, 0);
    const auto add_term = [&](int64_t k, Floats sum) HWY_ATTR {
      return hn::MulAdd(hn::Set(kFloats, x[k * a.column_stride]),
                        hn::LoadN(kFloats, b.data + k * b.row_stride, b.columns), sum);
    };
    Floats even = to.bias ? hn::LoadN(kFloats, to.bias, b.columns) : hn::Zero(kFloats);
    Floats odd = to.addend ? hn::LoadN(kFloats, to.addend, b.columns) : hn::Zero(kFloats);
    for (int64_t k = 0; k + 1 < b.rows; k += 2) {
      even = add_term(k, even);
      odd = add_term(k + 1, odd);
    }
    if (b.rows % 2 != 0) even = add_term(b.rows - 1, even);
    const Floats sum = hn::Add(even, odd);
    store_up_to(c.activation == GemmActivation::kRelu ? relu(kFloats, sum) : sum, to.data,
                b.columns);
  }
  activate(c, a.rows, b.columns);
}

void multiply_unpacked(const Matrix& a, const Matrix& b, const Output& c) {
  if (a.rows == 0 || b.columns == 0) return;
  // Packing pays once several tiles of rows use each weight, if there are columns to fill a vector.
  const bool few_rows = a.rows <= 8;
  if (a.column_stride == 1 && b.row_stride == 1 && b.rows >= kFloatLanes &&
      (few_rows || b.columns <= kDotColumns)) {
    multiply_by_dots(a, b, c);
    return activate(c, a.rows, b.columns);
  }
  constexpr int64_t kCachedFloats = 6 * 1024;
  const bool in_place =
      b.column_stride == 1 && (few_rows || b.rows * b.row_stride <= kCachedFloats);
  const int64_t whole = in_place ? b.columns / kFloatLanes * kFloatLanes : 0;
  if (whole > 0) multiply_strips(a, Strips<float>{b.data, b.row_stride, kFloatLanes, whole}, c);
  if (whole == b.columns) return;
  const auto multiply_rest = in_place && a.rows <= 2 ? multiply_narrow_rows : multiply_packing;
  multiply_rest(a, b.column_range(whole, b.columns - whole), c.from(0, whole));
}

void multiply_row(const float* a, const float* b, const RowShape& shape, const float* bias,
                  float* c) {
  const int64_t depth = shape.depth;
  for (int64_t j = 0; j < shape.columns; ++j, b += shape.column_stride) {
    Floats sums = hn::Zero(kFloats);
    for (int64_t k = 0; k < depth; k += kFloatLanes)
      sums = hn::MulAdd(load_up_to(a + k, depth - k), load_up_to(b + k, depth - k), sums);
    const float sum = hn::ReduceSum(kFloats, sums) + (bias ? bias[j] : 0);
    c[j] = shape.activation == GemmActivation::kRelu && sum < 0 ? 0 : sum;
  }
  activate({.data = c, .activation = shape.activation}, 1, shape.columns);
}

const GemmKernels* target_kernels() {
  static constexpr GemmKernels kKernels{kFloatLanes, pack_strip, multiply_packed, multiply_unpacked,
                                        multiply_row};
  return &kKernels;
}

const GemmKernels* target_small_weight_kernels() {
  static constexpr GemmKernels kKernels{kFloatLanes, pack_strip, multiply_small_weights,
                                        multiply_unpacked, multiply_row};
  return &kKernels;
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_kernels);
HWY_EXPORT(target_small_weight_kernels);

const GemmKernels& gemm_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

const GemmKernels& small_weight_kernels() {
  return *HWY_DYNAMIC_DISPATCH(target_small_weight_kernels)();
}

}  // namespace revenant::cpu
#endif
