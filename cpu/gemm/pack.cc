#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <new>

#include "hwy/base.h"
#include "revenant/base/addressable.h"
#include "revenant/base/linking.h"
#include "revenant/base/platform/memory.h"
#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/gemm/kernels.h"

namespace revenant::cpu {
namespace {

constexpr int64_t kNarrowTermBytes = 2;

int64_t bytes_per_column(int64_t rows, PackedFormat format) {
  const int64_t element = format == PackedFormat::kFloat32    ? 4
                          : format == PackedFormat::kBFloat16 ? 2
                                                              : 1;
  // Strips are read side by side. A stride that is a power of two would put them in one cache set.
  const int64_t bytes = hwy::RoundUpTo(rows * element, 4);
  return bytes % 64 == 0 ? bytes + 4 : bytes;
}

// The step between int8 levels. It is NaN for a column that int8 cannot hold, so its results are.
float column_scale(const float* column, int64_t rows, int64_t row_stride) {
  float largest = 0;
  for (int64_t k = 0; column && k < rows; ++k) {
    const float weight = column[k * row_stride];
    if (!std::isfinite(weight)) return std::numeric_limits<float>::quiet_NaN();
    largest = std::max(largest, std::abs(weight));
  }
  return largest / 127;
}

// Fills one lane of a strip with converted weights. A term of it is 16 bits wide.
template <typename Convert>
void fill_lane(const float* column, int64_t rows, int64_t row_stride, std::byte* lane,
               int64_t lanes, Convert convert) {
  using Weight = decltype(convert(0.0F));
  constexpr int64_t kRowsPerTerm = kNarrowTermBytes / sizeof(Weight);
  for (int64_t k = 0; k < rows; k += kRowsPerTerm, lane += lanes * kNarrowTermBytes) {
    Weight term[kRowsPerTerm];
    for (int64_t i = 0; i < kRowsPerTerm; ++i) {
      term[i] = convert(column && k + i < rows ? column[(k + i) * row_stride] : 0.0F);
    }
    std::memcpy(lane, term, sizeof(term));
  }
}

int8_t quantize(float weight, float scale) {
  if (!(scale > 0)) return 0;
  const float level = std::clamp(weight / scale, -127.0F, 127.0F);
  return static_cast<int8_t>(level + std::copysign(0.5F, level));
}

}  // namespace

size_t packed_bytes(int64_t rows, int64_t columns, PackedFormat format) {
  const int64_t scale = format == PackedFormat::kInt8 ? sizeof(float) : 0;
  return addressable_bytes(static_cast<int64_t>(hwy::RoundUpTo(columns, kColumnAlignment)) *
                           (bytes_per_column(rows, format) + scale));
}

PackedView pack_columns(int64_t rows, int64_t columns, int64_t row_stride,
                        absl::FunctionRef<const float*()> next_column, PackedFormat format,
                        std::byte* memory) {
  const GemmKernels& kernels =
      format == PackedFormat::kFloat32 ? gemm_kernels() : if_linked<&small_weight_kernels>()();
  const int64_t lanes = kernels.lanes;
  const int64_t column_bytes = bytes_per_column(rows, format);
  auto* scales =
      reinterpret_cast<float*>(memory + hwy::RoundUpTo(columns, kColumnAlignment) * column_bytes);
  for (int64_t first = 0; first < columns; first += lanes) {
    std::byte* strip = memory + first * column_bytes;
    const float* sources[kColumnAlignment] = {};
    for (int64_t j = 0; j < std::min(lanes, columns - first); ++j) sources[j] = next_column();
    if (format == PackedFormat::kFloat32) {
      kernels.pack_strip(sources, rows, row_stride, reinterpret_cast<float*>(strip));
      continue;
    }
    for (int64_t j = 0; j < lanes; ++j) {
      std::byte* lane = strip + j * kNarrowTermBytes;
      if (format == PackedFormat::kBFloat16) {
        fill_lane(sources[j], rows, row_stride, lane, lanes,
                  [](float weight) { return hwy::BF16FromF32(weight); });
      } else {
        const float scale = column_scale(sources[j], rows, row_stride);
        scales[first + j] = scale;
        fill_lane(sources[j], rows, row_stride, lane, lanes,
                  [scale](float weight) { return quantize(weight, scale); });
      }
    }
  }
  return {.kernels = &kernels,
          .strips = memory,
          .scales = format == PackedFormat::kInt8 ? scales : nullptr,
          .rows = rows,
          .columns = columns,
          .bytes_per_column = column_bytes,
          .format = format};
}

PackedView pack(const MatrixView<float>& b, PackedFormat format, std::byte* memory) {
  int64_t column = 0;
  const auto next_column = [&] { return b.data + column++ * b.column_stride; };
  return pack_columns(b.rows, b.columns, b.row_stride, next_column, format, memory);
}

PackedView pack_in_bands(int64_t rows, int64_t columns, int64_t row_stride,
                         absl::FunctionRef<const float*()> next_column, PackedFormat format,
                         std::byte* memory, absl::FunctionRef<void(int64_t)> packed_so_far) {
  if (format != PackedFormat::kFloat32 || columns == 0)
    return pack_columns(rows, columns, row_stride, next_column, format, memory);
  constexpr int64_t kMostBands = 16;
  constexpr int64_t kLeastBandFloats = int64_t{1} << 20;
  const int64_t bands = std::clamp<int64_t>(rows * columns / kLeastBandFloats, 1, kMostBands);
  const int64_t width = hwy::RoundUpTo(hwy::DivCeil(columns, bands), kColumnAlignment);
  PackedView packed;
  for (int64_t first = 0; first < columns; first += width) {
    const int64_t count = std::min(width, columns - first);
    packed = pack_columns(rows, count, row_stride, next_column, format,
                          memory + first * bytes_per_column(rows, format));
    packed_so_far(first + count);
  }
  packed.strips = memory;
  packed.columns = columns;
  return packed;
}

void unpack_columns(const PackedView& packed, int64_t row_stride,
                    absl::FunctionRef<float*()> next_column) {
  // So few rows of a strip stay in the cache while each lane is read.
  constexpr int64_t kRowsAtOnce = 64;
  for (int64_t first = 0; first < packed.columns; first += packed.kernels->lanes) {
    const int64_t lanes = packed.kernels->lanes;
    const auto* strip = reinterpret_cast<const float*>(packed.column_range(first, lanes).strips);
    float* columns[kColumnAlignment] = {};
    for (int64_t j = 0; j < std::min(lanes, packed.columns - first); ++j)
      columns[j] = next_column();
    for (int64_t top = 0; top < packed.rows; top += kRowsAtOnce) {
      const int64_t bottom = std::min(top + kRowsAtOnce, packed.rows);
      for (int64_t j = 0; j < lanes; ++j) {
        for (int64_t k = top; columns[j] && k < bottom; ++k)
          std::memcpy(columns[j] + k * row_stride, strip + k * lanes + j, sizeof(float));
      }
    }
  }
}

std::shared_ptr<std::byte> allocate_packed(size_t bytes) {
  // A huge page spreads evenly over the sets of L2, and spares the TLB. The last may be 3/4 full.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t huge_bytes = (bytes + kHugePage / 4) / kHugePage * kHugePage;
  const std::align_val_t alignment{huge_bytes > 0 ? kHugePage : 64};
  auto* memory = static_cast<std::byte*>(::operator new(std::max(bytes, huge_bytes), alignment));
  if (huge_bytes > 0) platform::prefer_huge_pages(memory, huge_bytes);
  return {memory, [alignment](std::byte* first) { ::operator delete(first, alignment); }};
}

PackedMatrix::PackedMatrix(const MatrixView<float>& b, PackedFormat format)
    : memory_(allocate_packed(packed_bytes(b.rows, b.columns, format))),
      view_(pack(b, format, memory_.get())) {}

}  // namespace revenant::cpu
