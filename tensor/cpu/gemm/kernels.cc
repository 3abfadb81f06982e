// Cuts a float32 product into blocks that fit the caches, and those into tiles.
#include "revenant/tensor/cpu/gemm/kernels.h"

#include <algorithm>
#include <cstdint>

#include "revenant/tensor/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tensor/cpu/gemm/kernels.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "revenant/tensor/cpu/gemm/dot-inl.h"
#include "revenant/tensor/cpu/gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {
namespace {

using Matrix = MatrixView<float>;
using Output = GemmOutput<float>;

constexpr int64_t vector_count(int64_t columns) { return hwy::DivCeil(columns, kFloatLanes); }

// Applies the activations that tiles leave out, to keep their code small.
HWY_INLINE void activate(const Output& c, int64_t rows, int64_t columns) {
  if (c.activation != GemmActivation::kSigmoid && c.activation != GemmActivation::kTanh) return;
  if (c.row_stride == columns) columns *= std::exchange(rows, 1);
  for (int64_t r = 0; r < rows; ++r) {
    float* row = c.data + r * c.row_stride;
    for (int64_t j = 0; j < columns; j += kFloatLanes) {
      const Floats x = load_up_to(row + j, columns - j);
      const bool is_tanh = c.activation == GemmActivation::kTanh;
      store_up_to(is_tanh ? tanh(kFloats, x) : sigmoid(kFloats, x), row + j, columns - j);
    }
  }
}

// Rows as tiles of nearly equal height: `tall` of them have `height` rows, and `low` one fewer.
struct RowSplit {
  int64_t height;
  int64_t tall;
  int64_t low;
};

HWY_INLINE RowSplit split_rows(int64_t rows, int64_t vectors) {
  if (rows <= 4) return {rows, 1, 0};
  // Columns that fit one wide tile, or a few, would leave a thin one after the tallest tiles.
  constexpr int64_t kWideRows = HWY_REGISTERS >= 32 ? 6 : 4;
  constexpr int64_t kWide = tile_vectors(kWideRows);
  const bool wide = vectors == kWide || (HWY_REGISTERS < 32 && rows % 4 == 0 && rows % 6 != 0 &&
                                         rows <= 8 && vectors > kWide);
  const int64_t tiles = wide ? hwy::DivCeil(rows, kWideRows) : hwy::DivCeil(rows, kMaxTileRows);
  int64_t height = wide ? kWideRows : kMaxTileRows;
  while ((height - 1) * tiles >= rows) --height;
  const int64_t low = height * tiles - rows;
  return {height, tiles - low, low};
}

// Multiplies rows of A that stay in cache while B passes by once.
template <typename Weight>
HWY_INLINE void multiply_block(const Matrix& a, const Strips<Weight>& b, const Output& c) {
  const int64_t vectors = vector_count(b.columns);
  const RowSplit rows = split_rows(a.rows, vectors);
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
        .c = c.from(0, column)};
    tile_kernel<Weight>(rows.height, width)(tiles);
    if (rows.low == 0) continue;
    tiles.a.data += rows.tall * rows.height * a.row_stride;
    tiles.count = rows.low;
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
    Strips<Weight> part = b;
    part.data += k * b.step;
    const Output sums = partial_output(c, k, depth, a.columns);
    const int64_t most = hwy::RoundUpTo(kBlockFloats / std::max<int64_t>(depth, 256), kRowMultiple);
    for (int64_t row = 0, rows = 0; row < a.rows; row += rows) {
      rows = a.rows - row <= most + most / 4 ? a.rows - row : most;
      multiply_block(a.row_range(row, rows).column_range(k, depth), part, sums.from(row, 0));
    }
    k += depth;
  } while (k < a.columns);
}

void multiply_packed(const Matrix& a, const PackedView& b, const Output& c) {
  if (a.rows == 0) return;
  switch (b.format) {
    case PackedFormat::kFloat32:
      return multiply_strips(a, strips_of<float>(b), c);
    case PackedFormat::kBFloat16:
      return multiply_strips(a, strips_of<hwy::bfloat16_t>(b), c);
    case PackedFormat::kInt8:
      return multiply_strips(a, strips_of<int8_t>(b), c);
  }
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
  const int64_t parts = std::max<int64_t>(hwy::DivCeil(b.rows, kMaxDepth), 1);
  const int64_t part_depth = hwy::RoundUpTo(hwy::DivCeil(b.rows, parts), kFloatLanes);
  const int64_t width = kMaxDepth / std::max<int64_t>(part_depth, 1) * kGroup;
  for (int64_t column = 0; column < b.columns; column += width) {
    const Matrix columns = b.column_range(column, std::min(width, b.columns - column));
    int64_t k = 0;
    do {
      const int64_t depth = std::min(part_depth, b.rows - k);
      pack_strips(columns.row_range(k, depth), buffer);
      multiply_strips(a.column_range(k, depth),
                      Strips<float>{buffer, kFloatLanes, depth * kFloatLanes, columns.columns},
                      partial_output(c.from(0, column), k, depth, b.rows));
      k += depth;
    } while (k < b.rows);
  }
}

void multiply_unpacked(const Matrix& a, const Matrix& b, const Output& c) {
  if (a.rows == 0 || b.columns == 0) return;
  // Packing pays once several tiles of rows use each weight, if there are columns to fill a vector.
  const bool few_rows = a.rows <= kMaxTileRows;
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
  if (whole < b.columns) {
    multiply_packing(a, b.column_range(whole, b.columns - whole), c.from(0, whole));
  }
}

const GemmKernels* target_kernels() {
  static constexpr GemmKernels kKernels{kFloatLanes, pack_strip, multiply_packed,
                                        multiply_unpacked};
  return &kKernels;
}

}  // namespace
}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace revenant::cpu {

HWY_EXPORT(target_kernels);

const GemmKernels& gemm_kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace revenant::cpu
#endif
