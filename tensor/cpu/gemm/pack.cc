#include <algorithm>
#include <cmath>
#include <limits>
#include <new>

#include "hwy/base.h"
#include "revenant/tensor/cpu/gemm/gemm.h"
#include "revenant/tensor/cpu/gemm/kernels.h"

namespace revenant::cpu {
namespace {

constexpr size_t kAlignment = 64;

int64_t bytes_per_column(int64_t rows, PackedFormat format) {
  const int64_t element = format == PackedFormat::kFloat32    ? 4
                          : format == PackedFormat::kBFloat16 ? 2
                                                              : 1;
  // Strips are read side by side. A stride that is a power of two would put them in one cache set.
  const int64_t bytes = hwy::RoundUpTo(rows * element, 4);
  return bytes % 64 == 0 ? bytes + 4 : bytes;
}

float element(const MatrixView<float>& b, int64_t row, int64_t column) {
  return column < b.columns ? b.data[row * b.row_stride + column * b.column_stride] : 0.0F;
}

// Fills the strips of `packed` with convert(weight, column).
template <typename Weight, typename Convert>
void fill_strips(const MatrixView<float>& b, const PackedView& packed, std::byte* memory,
                 Convert convert) {
  const int64_t lanes = packed.kernels->lanes;
  for (int64_t first = 0; first < b.columns; first += lanes) {
    auto* to = reinterpret_cast<Weight*>(memory + first * packed.bytes_per_column);
    for (int64_t k = 0; k < b.rows; ++k) {
      for (int64_t j = first; j < first + lanes; ++j) *to++ = convert(element(b, k, j), j);
    }
  }
}

// The step between int8 levels. It is NaN for a column that int8 cannot hold, so its results are.
float column_scale(const MatrixView<float>& b, int64_t column) {
  float largest = 0;
  for (int64_t k = 0; k < b.rows; ++k) {
    const float weight = element(b, k, column);
    if (!std::isfinite(weight)) return std::numeric_limits<float>::quiet_NaN();
    largest = std::max(largest, std::abs(weight));
  }
  return largest / 127;
}

int8_t quantize(float weight, float scale) {
  if (!(scale > 0)) return 0;
  return static_cast<int8_t>(std::clamp(std::nearbyint(weight / scale), -127.0F, 127.0F));
}

}  // namespace

size_t packed_bytes(int64_t rows, int64_t columns, PackedFormat format) {
  const size_t scale = format == PackedFormat::kInt8 ? sizeof(float) : 0;
  return hwy::RoundUpTo(columns, kColumnAlignment) * (bytes_per_column(rows, format) + scale);
}

PackedView pack(const MatrixView<float>& b, PackedFormat format, std::byte* memory) {
  const GemmKernels& kernels = gemm_kernels();
  PackedView packed{.kernels = &kernels,
                    .strips = memory,
                    .rows = b.rows,
                    .columns = b.columns,
                    .bytes_per_column = bytes_per_column(b.rows, format),
                    .format = format};
  if (format == PackedFormat::kFloat32) {
    kernels.pack_strips(b, reinterpret_cast<float*>(memory),
                        packed.bytes_per_column / 4 * kernels.lanes);
  } else if (format == PackedFormat::kBFloat16) {
    fill_strips<hwy::bfloat16_t>(b, packed, memory,
                                 [](float weight, int64_t) { return hwy::BF16FromF32(weight); });
  } else {
    const int64_t padded = hwy::RoundUpTo(b.columns, kColumnAlignment);
    auto* scales = reinterpret_cast<float*>(memory + padded * packed.bytes_per_column);
    for (int64_t j = 0; j < padded; ++j) scales[j] = column_scale(b, j);
    fill_strips<int8_t>(b, packed, memory,
                        [scales](float weight, int64_t j) { return quantize(weight, scales[j]); });
    packed.scales = scales;
  }
  return packed;
}

PackedMatrix::PackedMatrix(const MatrixView<float>& b, PackedFormat format)
    : memory_(static_cast<std::byte*>(::operator new(packed_bytes(b.rows, b.columns, format),
                                                     std::align_val_t{kAlignment})),
              [](std::byte* memory) { ::operator delete(memory, std::align_val_t{kAlignment}); }),
      view_(pack(b, format, memory_.get())) {}

}  // namespace revenant::cpu
