#include <optional>

#include "revenant/cuda/gemm.h"
#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

// An operand as a stack of matrices. A vector is one row on the left, and one column on the right.
class Factor {
 public:
  Factor(const View& view, bool is_left)
      : data_(view.data),
        dtype_(view.dtype),
        sizes_(view.sizes.begin(), view.sizes.end()),
        strides_(view.strides.begin(), view.strides.end()) {
    if (view.rank() > 1) return;
    sizes_.insert(is_left ? sizes_.begin() : sizes_.end(), 1);
    strides_.insert(is_left ? strides_.begin() : strides_.end(), 0);
  }

  View view() const { return {data_, sizes_, strides_, dtype_, true}; }
  View batch() const {
    return {data_, std::span(sizes_).first(sizes_.size() - 2), strides_, dtype_, true};
  }
  int64_t rows() const { return sizes_.end()[-2]; }
  int64_t columns() const { return sizes_.back(); }
  int64_t row_stride() const { return strides_.end()[-2]; }
  int64_t column_stride() const { return strides_.back(); }

  // The layout for cuBLAS, after a dense copy if it cannot read the strides.
  Matrices for_blas(const Call& call) {
    if (const std::optional<Matrices> direct = layout()) return *direct;
    const Axes dense = dense_strides(sizes_);
    void* copy = call.scratch.take(bytes_of(view()));
    copy_view(call.context, {copy, sizes_, dense, dtype_, true}, view());
    data_ = copy;
    strides_ = dense;
    return {data_, columns()};
  }

  // Nothing if cuBLAS cannot read the strides.
  std::optional<Matrices> layout() const {
    if (std::ranges::min(strides_) < 0) return std::nullopt;
    const int64_t between_rows = rows() == 1 ? columns() : row_stride();
    const int64_t between_columns = columns() == 1 ? rows() : column_stride();
    if ((columns() == 1 || column_stride() == 1) && between_rows >= columns())
      return Matrices{data_, between_rows};
    if ((rows() == 1 || row_stride() == 1) && between_columns >= rows())
      return Matrices{data_, between_columns, true};
    return std::nullopt;
  }

 private:
  void* data_;
  DType dtype_;
  Axes sizes_;
  Axes strides_;
};

kernels::Walk<2> batch_walk(const Factor& a, const Factor& b, const View& out) {
  return walk_over(out.sizes.first(std::max(a.batch().rank(), b.batch().rank())), a.batch(),
                   b.batch());
}

void multiply_integers(const Call& call, const Factor& a, const Factor& b) {
  kernels::Walk<2> walk = batch_walk(a, b, call.results[0]);
  add_axis(walk, a.rows(), {a.row_stride(), 0});
  add_axis(walk, b.columns(), {0, b.column_stride()});
  launch(
      call.context, walk.count,
      kernels::IntegerProduct{walk, array_of(call.results[0]), array_of(a.view()),
                              array_of(b.view()), a.columns(), a.column_stride(), b.row_stride()});
}

// cuBLAS walks the innermost batch axis, and this function the others, from `axis` on.
void multiply_batches(Context& context, const kernels::Walk<2>& walk, int axis, Product product) {
  if (axis >= walk.rank - 1) return multiply(context, product);
  const int64_t results = count_of(std::span(walk.sizes).first(walk.rank).subspan(axis + 1));
  const int64_t out_stride =
      results / walk.sizes[walk.rank - 1] * product.batch * product.rows * product.columns;
  for (int64_t i = 0; i < walk.sizes[axis]; ++i) {
    multiply_batches(context, walk, axis + 1, product);
    product.a.data = advance(product.a.data, walk.strides[axis][0], product.dtype);
    product.b.data = advance(product.b.data, walk.strides[axis][1], product.dtype);
    product.out = advance(product.out, out_stride, product.dtype);
  }
}

void multiply_floats(const Call& call, Factor& a, Factor& b) {
  const View& out = call.results[0];
  Product product{out.dtype,   call.tf32,        a.rows(),         b.columns(),
                  a.columns(), a.for_blas(call), b.for_blas(call), out.data};
  const kernels::Walk<2> walk = batch_walk(a, b, out);
  if (walk.rank > 0) {
    const int64_t batch = walk.sizes[walk.rank - 1];
    const auto [a_stride, b_stride] = walk.strides[walk.rank - 1];
    if (b_stride == 0 && !product.a.transposed && a_stride == product.rows * product.a.leading) {
      product.rows *= batch;  // One tall product is faster than many short ones.
    } else {
      product.batch = batch;
      product.a.batch_stride = a_stride;
      product.b.batch_stride = b_stride;
    }
  }
  multiply_batches(call.context, walk, 0, product);
}

}  // namespace

void run(const ops::MatMul& /*op*/, const Call& call) {
  const View& out = call.results[0];
  Factor a(call.operands[0], true);
  Factor b(call.operands[1], false);
  if (a.columns() == 0) {
    call.context.zero(out.data, bytes_of(out));
  } else if (is_floating_point(out.dtype)) {
    multiply_floats(call, a, b);
  } else {
    multiply_integers(call, a, b);
  }
  finish_result(call, 0);
}

size_t scratch_for(const ops::MatMul& /*op*/, const KernelRequest& request) {
  size_t bytes = 0;
  for (const size_t side : {0, 1}) {
    const View& view = request.operands[side];
    // Smaller sizes come with other strides, unless the operand is a constant.
    const bool may_change = request.resizable && view.data == nullptr;
    if (may_change || !Factor(view, side == 0).layout()) bytes += Scratch::room_for(bytes_of(view));
  }
  return bytes;
}

void run(const ops::Linear& /*op*/, const Call& call) {
  const View& weight = call.operands[1];
  const View& out = call.results[0];
  const int64_t columns = weight.sizes[0];
  const int64_t depth = weight.sizes[1];
  if (depth == 0) {
    call.context.zero(out.data, bytes_of(out));
  } else {
    multiply(call.context, {out.dtype,
                            call.tf32,
                            out.numel() / columns,
                            columns,
                            depth,
                            {call.operands[0].data, depth},
                            {weight.data, depth, true},
                            out.data});
  }
  finish_result(call, 0);
}

}  // namespace revenant::cuda
