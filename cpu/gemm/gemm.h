// Matrix products on raw memory: C = activation(A * B + bias + addend). None of them allocates or
// needs scratch (they use up to 40 KB of stack), and any size may be zero.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/functional/function_ref.h"

namespace revenant::cpu {

// A matrix in memory. Strides count elements, and may be anything.
template <typename T>
struct MatrixView {
  const T* data = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 1;

  // The same memory with the axes swapped, as [out, in] weights need.
  MatrixView transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  // `count` rows, starting at `first`.
  MatrixView row_range(int64_t first, int64_t count) const {
    return {data + first * row_stride, count, columns, row_stride, column_stride};
  }
  // `count` columns, starting at `first`.
  MatrixView column_range(int64_t first, int64_t count) const {
    return {data + first * column_stride, rows, count, row_stride, column_stride};
  }
};

// What a product can apply to its results before they leave the cache.
enum class GemmActivation : uint8_t { kNone, kRelu, kSigmoid, kTanh };

// Where a product goes, and what is added to it. Rows are contiguous.
template <typename T>
struct GemmOutput {
  T* data = nullptr;
  int64_t row_stride = 0;
  // Optional: one value per column.
  const T* bias = nullptr;
  // Optional: a matrix of the result's shape. Pass `data` and `row_stride` to accumulate.
  const T* addend = nullptr;
  int64_t addend_row_stride = 0;
  GemmActivation activation = GemmActivation::kNone;

  // The part that starts at `row` and `column`.
  GemmOutput from(int64_t row, int64_t column) const {
    return {data + row * row_stride + column,
            row_stride,
            bias ? bias + column : nullptr,
            addend ? addend + row * addend_row_stride + column : nullptr,
            addend_row_stride,
            activation};
  }
};

// How packed weights are stored. int8 has one scale per column, and rounds each row of A to 16
// bits. The smaller formats need link_small_weights().
enum class PackedFormat : uint8_t { kFloat32, kBFloat16, kInt8 };

// Ranges of packed columns start at multiples of this, which is the widest vector.
inline constexpr int64_t kColumnAlignment = 16;

struct GemmKernels;

// A right-hand matrix in the layout that this CPU's kernels read. It does not own its memory.
struct PackedView {
  const GemmKernels* kernels = nullptr;
  // Strips of one vector's width, each holding all rows.
  const std::byte* strips = nullptr;
  const float* scales = nullptr;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t bytes_per_column = 0;
  PackedFormat format = PackedFormat::kFloat32;

  // `count` columns, starting at `first`, a multiple of kColumnAlignment or of the lanes.
  PackedView column_range(int64_t first, int64_t count) const {
    PackedView part = *this;
    part.strips += first * bytes_per_column;
    if (scales) part.scales += first;
    part.columns = count;
    return part;
  }
};

// The memory that pack() needs, a multiple of 64.
size_t packed_bytes(int64_t rows, int64_t columns, PackedFormat format = PackedFormat::kFloat32);

// Packs `b` into `memory`, which is aligned to 64 bytes.
PackedView pack(const MatrixView<float>& b, PackedFormat format, std::byte* memory);

// Packs columns that lie anywhere. Each call of `next_column` gives the next one's first element,
// or null for a column of zeros.
PackedView pack_columns(int64_t rows, int64_t columns, int64_t row_stride,
                        absl::FunctionRef<const float*()> next_column, PackedFormat format,
                        std::byte* memory);

// As pack_columns, in a few bands. After each it tells `packed_so_far` how many columns
// unpack_columns could give back, so for a lossy format it never does.
PackedView pack_in_bands(int64_t rows, int64_t columns, int64_t row_stride,
                         absl::FunctionRef<const float*()> next_column, PackedFormat format,
                         std::byte* memory, absl::FunctionRef<void(int64_t)> packed_so_far);

// Undoes pack_columns for kFloat32, bit for bit. A null column is passed over.
void unpack_columns(const PackedView& packed, int64_t row_stride,
                    absl::FunctionRef<float*()> next_column);

// Uninitialised memory to pack into.
std::shared_ptr<std::byte> allocate_packed(size_t bytes);

// A packed snapshot of constant weights. Copies share it.
class PackedMatrix {
 public:
  PackedMatrix() = default;
  explicit PackedMatrix(const MatrixView<float>& b, PackedFormat format = PackedFormat::kFloat32);

  // What gemm() takes.
  const PackedView& view() const { return view_; }

 private:
  std::shared_ptr<std::byte> memory_;
  PackedView view_;
};

// Multiplies by packed weights; a.columns equals b.rows.
void gemm(const MatrixView<float>& a, const PackedView& b, const GemmOutput<float>& c);

// Multiplies by a matrix as it lies in memory.
void gemm(const MatrixView<float>& a, const MatrixView<float>& b, const GemmOutput<float>& c);
void gemm(const MatrixView<double>& a, const MatrixView<double>& b, const GemmOutput<double>& c);

// Integer products wrap around, and take no activation.
void gemm(const MatrixView<int32_t>& a, const MatrixView<int32_t>& b, const GemmOutput<int32_t>& c);
void gemm(const MatrixView<int64_t>& a, const MatrixView<int64_t>& b, const GemmOutput<int64_t>& c);

}  // namespace revenant::cpu
