// The kernels of MatMul and Linear, which is a MatMul by transposed weights with a bias.
#include <algorithm>
#include <memory>
#include <type_traits>
#include <vector>

#include "revenant/base/thread_pool.h"
#include "revenant/cpu/gemm/format.h"
#include "revenant/cpu/gemm/gemm.h"
#include "revenant/cpu/gemm/kernels.h"
#include "revenant/cpu/gemm/request.h"
#include "revenant/cpu/kernels.h"
#include "revenant/cpu/structured/matrix.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::cpu {
namespace {

// The matrices of an operand, whose leading axes are a batch of them.
template <typename T>
struct Batch {
  MatrixView<T> matrix;
  std::span<const int64_t> sizes;
  std::span<const int64_t> strides;

  // Where matrix `index` of a result with the batch axes `result` lies, with broadcasting.
  int64_t offset(int64_t index, std::span<const int64_t> result) const {
    int64_t offset = 0;
    for (size_t back = 1; back <= sizes.size() && index > 0; ++back) {
      const int64_t size = result[result.size() - back];
      if (sizes[sizes.size() - back] != 1) offset += index % size * strides[sizes.size() - back];
      index /= size;
    }
    return offset;
  }

  // Takes batch axes into the rows for as long as the strides allow. Returns how many.
  size_t merge_into_rows() {
    size_t merged = 0;
    for (; !sizes.empty(); ++merged) {
      if (matrix.rows == 1) matrix.row_stride = strides.back();
      if (sizes.back() != 1 && strides.back() != matrix.rows * matrix.row_stride) break;
      matrix.rows *= sizes.back();
      sizes = sizes.first(sizes.size() - 1);
      strides = strides.first(sizes.size());
    }
    return merged;
  }
};

// A vector becomes one row.
template <typename T>
Batch<T> batch_of(const View& view) {
  const size_t rank = view.rank();
  const T* data = view.as<const T>();
  if (rank == 1) return {{data, 1, view.sizes[0], 0, view.strides[0]}, {}, {}};
  return {{data, view.sizes[rank - 2], view.sizes[rank - 1], view.strides[rank - 2],
           view.strides[rank - 1]},
          view.sizes.first(rank - 2),
          view.strides.first(rank - 2)};
}

template <typename T>
Batch<T> right_batch(const View& view, bool transposed) {
  Batch<T> batch = batch_of<T>(view);
  if (transposed || view.rank() == 1) batch.matrix = batch.matrix.transposed();
  return batch;
}

int64_t product(std::span<const int64_t> sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

// One call. The result is contiguous.
template <typename T>
struct Products {
  Batch<T> a;
  Batch<T> b;
  // Null unless `b` is one constant matrix, and unless that is structured.
  const PackedView* packed;
  const StructuredMatrix* structured;
  std::span<const int64_t> result_batch;
  GemmOutput<T> c;

  // Part `part` of `parts` of one product, cut across its longer side.
  void multiply(int64_t index, int64_t part, int64_t parts) const {
    MatrixView<T> left = a.matrix;
    left.data += a.offset(index, result_batch);
    int64_t row = index * left.rows;
    int64_t column = 0;
    int64_t columns = b.matrix.columns;
    if (parts > 1 && (left.rows > columns || structured)) {
      const int64_t first = left.rows * part / parts;
      left = left.row_range(first, left.rows * (part + 1) / parts - first);
      row += first;
    } else if (parts > 1) {
      const int64_t groups = (columns + kColumnAlignment - 1) / kColumnAlignment;
      column = groups * part / parts * kColumnAlignment;
      columns = std::min(groups * (part + 1) / parts * kColumnAlignment, columns) - column;
    }
    if constexpr (std::is_same_v<T, float>) {
      if (structured) return structured->multiply(left, c.from(row, 0));
      if (packed) return gemm(left, packed->column_range(column, columns), c.from(row, column));
    }
    MatrixView<T> right = b.matrix.column_range(column, columns);
    right.data += b.offset(index, result_batch);
    gemm(left, right, c.from(row, column));
  }

  void run(ThreadPool* pool) const {
    constexpr double kLeastMultiplications = 4e6;
    const int64_t count = product(result_batch);
    // Fewer than four rows take about as long as four, since they wait for the weights.
    if (pool && static_cast<double>(count * std::max<int64_t>(a.matrix.rows, 4)) *
                        static_cast<double>(b.matrix.rows * b.matrix.columns) >=
                    kLeastMultiplications) {
      const int64_t parts = count >= 4 * int64_t{pool->size()} ? 1 : pool->size();
      return pool->parallel_for(count * parts, [&](int64_t task, int /*worker*/) {
        multiply(task / parts, task % parts, parts);
      });
    }
    for (int64_t index = 0; index < count; ++index) multiply(index, 0, 1);
  }
};

// The constant right-hand matrix of a product.
class PackedWeights final : public Derived {
 public:
  PackedWeights(const MatrixView<float>& b, PackedFormat format, DoneReading done_reading)
      : row_stride_(b.row_stride),
        column_stride_(b.column_stride),
        structured_(StructuredMatrix::find(b)),
        view_{.rows = b.rows, .columns = b.columns} {
    if (structured_) return;
    memory_ = allocate_packed(packed_bytes(b.rows, b.columns, format));
    int64_t column = 0;
    const auto next_column = [&] { return b.data + column++ * b.column_stride; };
    const auto packed_so_far = [&](int64_t columns) {
      if (b.row_stride == 1 || columns == b.columns)
        return done_reading(b.data, columns * b.rows * sizeof(float));
      for (int64_t row = 0; b.column_stride == 1 && row < b.rows; ++row)
        done_reading(b.data + row * b.row_stride, columns * sizeof(float));
    };
    view_ = pack_in_bands(b.rows, b.columns, b.row_stride, next_column, format, memory_.get(),
                          packed_so_far);
  }

  // Only its sizes are set if the matrix is structured.
  const PackedView& view() const { return view_; }
  const StructuredMatrix* structured() const { return structured_.get(); }

  void unpack(size_t /*index*/, void* out) const noexcept override {
    int64_t column = 0;
    unpack_columns(view_, row_stride_,
                   [&] { return static_cast<float*>(out) + column++ * column_stride_; });
  }

 private:
  int64_t row_stride_;
  int64_t column_stride_;
  std::shared_ptr<const StructuredMatrix> structured_;
  std::shared_ptr<std::byte> memory_;
  PackedView view_;
};

template <typename T>
class ProductKernel final : public WeightKernel {
 public:
  ProductKernel(const KernelRequest& request, bool transposed)
      : transposed_(transposed), activation_(gemm_activation(request.activation)) {
    if constexpr (std::is_same_v<T, float>) {
      const View& weights = request.operands[1];
      const Batch<T> b = right_batch<T>(weights, transposed);
      if (weights.data && product(b.sizes) == 1 && repays_packing(b.matrix)) {
        const PackedFormat format = format_for(request, b.matrix);
        packed_ = std::static_pointer_cast<const PackedWeights>(request.packed(
            {"gemm", {static_cast<int64_t>(format), transposed, gemm_kernels().lanes}},
            {&weights, 1}, [&](DoneReading done_reading) {
              return std::make_shared<PackedWeights>(b.matrix, format, done_reading);
            }));
      }
    }
  }

  bool reads_operand(size_t index) const override { return index != 1 || !packed_; }

  WeightPrecision precision() const override {
    return precision_of(packed_ ? packed_->view().format : PackedFormat::kFloat32);
  }

  void run(const KernelCall& call) const override {
    const View& result = call.results[0];
    const View& bias = call.operands[2];
    Batch<T> a = batch_of<T>(call.operands[0]);
    Batch<T> b = right_operand(call.operands[1]);
    size_t batch_rank = packed_ ? a.sizes.size() : std::max(a.sizes.size(), b.sizes.size());
    std::span<const int64_t> batch = packed_ ? a.sizes : result.sizes.first(batch_rank);
    if (b.sizes.empty()) batch = batch.first(batch_rank - a.merge_into_rows());
    Products<T>{a,
                b,
                packed_ ? &packed_->view() : nullptr,
                packed_ ? packed_->structured() : nullptr,
                batch,
                {.data = result.as<T>(),
                 .row_stride = b.matrix.columns,
                 .bias = bias.present ? bias.as<const T>() : nullptr,
                 .activation = activation_}}
        .run(call.pool);
  }

 private:
  // A few long, contiguous columns would leave most of each packed vector empty.
  static bool repays_packing(const MatrixView<T>& b) {
    return b.columns > 4 || b.rows < 16 || b.row_stride != 1;
  }

  static PackedFormat format_for(const KernelRequest& request, const MatrixView<T>& b) {
    const std::span<const int64_t> left = request.operands[0].sizes;
    return choose_format(request.precision, {.rows = product(left.first(left.size() - 1)),
                                             .depth = b.rows,
                                             .columns = b.columns,
                                             .weights_in_turn = b.rows * b.columns,
                                             .threads = request.threads});
  }

  Batch<T> right_operand(const View& view) const {
    if (!packed_) return right_batch<T>(view, transposed_);
    return {{.rows = packed_->view().rows, .columns = packed_->view().columns}, {}, {}};
  }

  bool transposed_;
  GemmActivation activation_;
  std::shared_ptr<const PackedWeights> packed_;
};

// A few outputs from one short row, as after a small recurrent layer. ProductKernel would spend
// most of its time on working out the loops.
class RowKernel final : public Kernel {
 public:
  static KernelPtr if_suited(const KernelRequest& request, bool transposed) {
    constexpr int64_t kMostColumns = 4;
    constexpr int64_t kMostDepth = 128;
    if (request.resizable || request.operands[0].dtype != kFloat32) return nullptr;
    const Batch<float> a = batch_of<float>(request.operands[0]);
    const Batch<float> b = right_batch<float>(request.operands[1], transposed);
    if (a.matrix.rows != 1 || product(a.sizes) != 1 || product(b.sizes) != 1 ||
        a.matrix.column_stride != 1 || b.matrix.row_stride != 1 ||
        b.matrix.columns > kMostColumns || b.matrix.rows > kMostDepth)
      return nullptr;
    return std::make_unique<RowKernel>(RowShape{b.matrix.rows, b.matrix.columns,
                                                b.matrix.column_stride,
                                                gemm_activation(request.activation)});
  }

  explicit RowKernel(const RowShape& shape) : shape_(shape) {}

  void run(const KernelCall& call) const override {
    const View& bias = call.operands[2];
    multiply_(call.operands[0].as<float>(), call.operands[1].as<float>(), shape_,
              bias.present ? bias.as<float>() : nullptr, call.results[0].as<float>());
  }

 private:
  RowShape shape_;
  decltype(GemmKernels::multiply_row) multiply_ = gemm_kernels().multiply_row;
};

[[gnu::cold]] KernelPtr prepare_product(const KernelRequest& request, bool transposed) {
  if (KernelPtr kernel = RowKernel::if_suited(request, transposed)) return kernel;
  const DType dtype = request.operands[0].dtype;
  if (dtype == kFloat32) return std::make_unique<ProductKernel<float>>(request, transposed);
  if (dtype == kFloat64) return std::make_unique<ProductKernel<double>>(request, transposed);
  if (dtype == kInt32) return std::make_unique<ProductKernel<int32_t>>(request, transposed);
  return std::make_unique<ProductKernel<int64_t>>(request, transposed);
}

}  // namespace

[[gnu::cold]] KernelPtr prepare(const ops::MatMul& /*op*/, const KernelRequest& request) {
  return prepare_product(request, false);
}

[[gnu::cold]] KernelPtr prepare(const ops::Linear& /*op*/, const KernelRequest& request) {
  return prepare_product(request, true);
}

}  // namespace revenant::cpu
