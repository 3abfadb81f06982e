// The vector loops of a product of unsigned bytes with signed ones. Its sums are exact.
#pragma once

#include <cstdint>

namespace revenant::cpu {

// Weights lie in panels of this many columns. A panel holds the first four rows of each of its
// columns, then the next four, and so on. Rows and columns are padded with zeros.
inline constexpr int64_t kPanelColumns = 64;
inline constexpr int64_t kQuad = 4;

// An operand that has a value for each column, or else one for all.
template <typename T>
struct ByColumn {
  const T* each = nullptr;
  T all = {};
};

// Some rows of x times a matrix.
struct ByteProduct {
  const uint8_t* x = nullptr;  // Rows of `row_bytes`, which is a multiple of kQuad.
  const int32_t* row_sums = nullptr;
  int64_t rows = 0;
  int64_t row_bytes;
  int64_t depth;
  int64_t columns;
  const int8_t* panels;
  const int32_t* column_sums;  // Padded to whole panels.
  uint8_t x_zero;
  ByColumn<uint8_t> weight_zeros;
  uint8_t weight_flip;  // Makes a zero point signed, as the panels are.
  // Whether the result is the float32 sum * (x_scale * scale) + bias, or else the int32 sum.
  bool is_scaled;
  float x_scale;
  ByColumn<float> scales;
  ByColumn<float> biases;
  void* out = nullptr;  // Dense rows.
};

struct FloatRange {
  float low = 0;
  float high = 0;
};

struct ByteKernels {
  // Computes the columns of one panel.
  void (*multiply)(const ByteProduct& product, int64_t panel);
  int32_t (*sum)(const uint8_t* values, int64_t count);
  // Covers zero and all the values. It is NaN if one of them is.
  FloatRange (*range)(const float* values, int64_t count);
  // round(x / scale) + zero, saturated.
  void (*quantize)(const float* values, int64_t count, float scale, float zero, uint8_t* out);
};

// For the best integer instructions of this CPU.
ByteKernels byte_kernels();

}  // namespace revenant::cpu
