#include "revenant/tensor/functions/layers.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/math.h"
#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/functions/reductions.h"
#include "revenant/tensor/functions/shaping.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/composite/einsum.h"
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
  return call_batched(linked(op), kernel.size(), {x});
}

// Output i covers the inputs from floor(i * size / count) to ceil((i + 1) * size / count).
Tensor adaptive_pool(Tensor (*reduce)(const Tensor&, const Ints&, bool), const Tensor& given,
                     const Ints& counts) {
  if (counts.empty() || std::ssize(counts) >= given.dim() || std::ranges::min(counts) < 1)
    refuse("adaptive pooling: expected positive sizes for the last axes of ", meta_of(given),
           ", but got ", counts);
  Tensor x = widened(given);
  for (int64_t axis = x.dim() - std::ssize(counts); const int64_t count : counts) {
    const Dim size = x.size(axis);
    if ((size % count).same_as(0)) {
      Shape sizes = x.sizes();
      sizes[axis] = count;
      sizes.insert(sizes.begin() + axis + 1, size / count);
      x = reduce(reshape(x, sizes), {axis + 1}, false);
    } else {
      Tensors parts;
      for (int64_t i = 0; i < count; ++i)
        parts.push_back(
            reduce(slice(x, axis, size * i / count, (size * (i + 1) + (count - 1)) / count), {axis},
                   true));
      x = cat(parts, axis);
    }
    ++axis;
  }
  return x.to(given.dtype());
}

// The number of axes that are normalised.
int64_t check_ends_in(std::string_view name, const Tensor& x, const Shape& normalized_shape) {
  const int64_t axes = std::ssize(normalized_shape);
  if (axes == 0 || axes > x.dim() ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.sizes().end() - axes,
                  symbolic::require_equal)) {
    refuse(name, ": input is ", meta_of(x), ", but must end in ", normalized_shape);
  }
  return axes;
}

Tensor scale_channels(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return weight.defined() || bias.defined()
             ? call(linked(ops::BatchNorm{}), {x, widened(weight), widened(bias)})
             : x;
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

Tensor matmul(const Tensor& a, const Tensor& b) { return call(linked(ops::MatMul{}), {a, b}); }

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  return call(linked(ops::Linear{}), {x, weight, bias});
}

Tensor einsum(std::string_view equation, const Tensors& operands) {
  return dispatch(linked(ops::Einsum{std::string(equation)}), operands)[0];
}

Tensor conv(const Tensor& x, const Tensor& weight, const Tensor& bias, const ConvOptions& options) {
  const size_t axes = spatial_axes(weight);
  if (PerAxisAccess::expand(options.output_padding, axes) != Ints(axes, 0))
    refuse("conv: output_padding is only for conv_transpose");
  const ops::Conv op{make_window(axes, options.stride, options.padding, options.dilation),
                     options.groups};
  return call_batched(linked(op), axes, {x, weight, bias});
}

Tensor conv_transpose(const Tensor& x, const Tensor& weight, const Tensor& bias,
                      const ConvOptions& options) {
  const size_t axes = spatial_axes(weight);
  const ops::ConvTranspose op{make_window(axes, options.stride, options.padding, options.dilation),
                              options.groups, PerAxisAccess::expand(options.output_padding, axes)};
  return call_batched(linked(op), axes, {x, weight, bias});
}

Tensor max_pool(const Tensor& x, const Ints& kernel, const PoolOptions& options) {
  return pool(ops::Pool::Kind::kMax, x, kernel, options);
}

Tensor avg_pool(const Tensor& x, const Ints& kernel, const PoolOptions& options) {
  if (PerAxisAccess::expand(options.dilation, kernel.size()) != Ints(kernel.size(), 1))
    refuse("avg_pool: dilation is only for max_pool");
  return pool(ops::Pool::Kind::kAverage, x, kernel, options);
}

Tensor adaptive_avg_pool(const Tensor& x, const Ints& output_size) {
  return adaptive_pool(mean, x, output_size);
}

Tensor adaptive_max_pool(const Tensor& x, const Ints& output_size) {
  return adaptive_pool(amax, x, output_size);
}

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                  const Tensor& bias, double eps) {
  const int64_t axes = check_ends_in("layer_norm", x, normalized_shape);
  return call(linked(ops::LayerNorm{.axis = -axes, .eps = eps}), {x, weight, bias});
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, double eps) {
  if (!running_mean.defined() || !running_var.defined())
    refuse("batch_norm: the running statistics are required");
  return call(linked(ops::BatchNorm{eps}), {x, weight, bias, running_mean, running_var});
}

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  double eps) {
  if (x.dim() < 2 || num_groups < 1 || !symbolic::require_equal(x.size(1) % num_groups, 0))
    refuse("group_norm: the channels on axis 1 of ", meta_of(x), " do not divide into ", num_groups,
           " groups");
  Shape sizes = x.sizes();
  sizes[1] = sizes[1] / num_groups;
  sizes.insert(sizes.begin() + 1, num_groups);
  const Tensor normal = call(linked(ops::LayerNorm{2, eps}), {reshape(widened(x), sizes)});
  return scale_channels(reshape(normal, x.sizes()), weight, bias).to(x.dtype());
}

Tensor instance_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, double eps) {
  if (x.dim() < 3)
    refuse("instance_norm: expected [batch, channels, positions...], but got ", meta_of(x));
  return scale_channels(call(linked(ops::LayerNorm{2, eps}), {widened(x)}), weight, bias)
      .to(x.dtype());
}

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight,
                std::optional<double> eps) {
  Ints axes(normalized_shape.size());
  std::iota(axes.begin(), axes.end(), -check_ends_in("rms_norm", x, normalized_shape));
  if (weight.defined() && !same_shape(weight.sizes(), normalized_shape))
    refuse("rms_norm: the weight is ", meta_of(weight), ", but must be ", normalized_shape);
  const double least = x.dtype() == kFloat64 ? std::numeric_limits<double>::epsilon()
                                             : std::numeric_limits<float>::epsilon();
  const Tensor wide = widened(x);
  const Tensor normal = wide * rsqrt(mean(wide * wide, axes, true) + eps.value_or(least));
  return (weight.defined() ? normal * weight : normal).to(x.dtype());
}

}  // namespace revenant
