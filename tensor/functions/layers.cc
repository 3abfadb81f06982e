#include "revenant/tensor/functions/layers.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/shaping.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/normalization.h"
#include "revenant/tensor/ops/windows.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {

using internal::PerAxisAccess;

namespace {

ops::Window make_window(size_t axes, const PerAxis& stride, const PerAxis& padding,
                        const PerAxis& dilation) {
  const Ints before = PerAxisAccess::expand(padding, axes);
  Ints pads = before;
  pads.insert(pads.end(), before.begin(), before.end());
  return {.strides = PerAxisAccess::expand(stride, axes),
          .dilations = PerAxisAccess::expand(dilation, axes),
          .pads = pads};
}

size_t spatial_axes(const Tensor& weight) {
  if (weight.dim() < 3) refuse("conv: the weight must have 3 to 5 axes, but is ", meta_of(weight));
  return weight.sizes().size() - 2;
}

// Runs `op` on operands whose first may lack its batch axis.
Tensor call_batched(const Op& op, size_t axes, Tensors operands) {
  const bool lacks_batch = operands[0].sizes().size() == axes + 1;
  if (lacks_batch) operands[0] = unsqueeze(operands[0], 0);
  const Tensor result = dispatch(op, operands)[0];
  return lacks_batch ? squeeze(result, 0) : result;
}

Tensor pool(ops::Pool::Kind kind, const Tensor& x, const Ints& kernel, const PoolOptions& options) {
  ops::Pool op{.kind = kind,
               .kernel = kernel,
               .window = make_window(kernel.size(),
                                     PerAxisAccess::is_empty(options.stride) ? 1 : options.stride,
                                     options.padding, options.dilation),
               .ceil_mode = options.ceil_mode,
               .count_include_pad = kind == ops::Pool::Kind::kAverage && options.count_include_pad};
  if (PerAxisAccess::is_empty(options.stride)) op.window.strides = kernel;
  if (kernel.empty()) refuse(op.label(), ": the kernel has no axes");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    if (op.window.pads[axis] > kernel[axis] / 2) {
      refuse(op.label(), ": padding ", op.window.pads[axis], " is more than half of the kernel, ",
             kernel);
    }
  }
  return call_batched(op, kernel.size(), {x});
}

}  // namespace

bool PerAxisAccess::is_empty(const PerAxis& values) { return values.values_.empty(); }

std::vector<int64_t> PerAxisAccess::expand(const PerAxis& values, size_t axes) {
  if (values.values_.size() == axes) return values.values_;
  if (values.values_.size() != 1)
    refuse("expected one value, or one for each of ", axes, " spatial axes, but got ",
           values.values_);
  Ints repeated(axes, values.values_[0]);
  return repeated;
}

Tensor matmul(const Tensor& a, const Tensor& b) { return call(ops::MatMul{}, {a, b}); }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return call(ops::Linear{}, {x, weight, bias});
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const size_t axes = spatial_axes(weight);
  if (PerAxisAccess::expand(options.output_padding, axes) != Ints(axes, 0))
    refuse("conv: output_padding is only for conv_transpose");
  const ops::Conv op{make_window(axes, options.stride, options.padding, options.dilation),
                     options.groups};
  return call_batched(op, axes, {x, weight, bias});
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvOptions& options) {
  const size_t axes = spatial_axes(weight);
  const ops::ConvTranspose op{make_window(axes, options.stride, options.padding, options.dilation),
                              options.groups, PerAxisAccess::expand(options.output_padding, axes)};
  return call_batched(op, axes, {x, weight, bias});
}

Tensor max_pool(const Tensor& x, const Ints& kernel, const PoolOptions& options) {
  return pool(ops::Pool::Kind::kMax, x, kernel, options);
}

Tensor avg_pool(const Tensor& x, const Ints& kernel, const PoolOptions& options) {
  if (PerAxisAccess::expand(options.dilation, kernel.size()) != Ints(kernel.size(), 1))
    refuse("avg_pool: dilation is only for max_pool");
  return pool(ops::Pool::Kind::kAverage, x, kernel, options);
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const int64_t axes = std::ssize(normalized_shape);
  if (axes == 0 || axes > x.dim() ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.sizes().end() - axes,
                  symbolic::require_equal)) {
    refuse("layer_norm: input is ", meta_of(x), ", but must end in ", normalized_shape);
  }
  return call(ops::LayerNorm{.axis = -axes, .eps = eps}, {x, weight, bias});
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, double eps) {
  if (!running_mean.defined() || !running_var.defined())
    refuse("batch_norm: the running statistics are required");
  return call(ops::BatchNorm{eps}, {x, weight, bias, running_mean, running_var});
}

}  // namespace revenant
