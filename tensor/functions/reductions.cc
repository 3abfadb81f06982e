#include "revenant/tensor/functions/reductions.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace {

using Kind = ops::Reduce::Kind;

Tensor reduce(Kind kind, const Tensor& x, const Ints& axes, bool keepdim) {
  const ops::Reduce op{.kind = kind, .keepdim = keepdim};
  return axes.empty() ? call(linked(op), {x}) : call(linked(op), {x, list_operand(to_shape(axes))});
}

Tensor widened(const Tensor& x) { return is_floating_point(x.dtype()) ? x : x.to(kInt64); }

Tensor floats(std::string_view op, const Tensor& x) {
  if (!is_floating_point(x.dtype()))
    refuse(op, ": expected a floating dtype, but got ", meta_of(x));
  return x;
}

Tensor not_empty(std::string_view op, const Tensor& x, const Ints& axes) {
  const uint32_t reduced = ops::Reduce{}.reduced_axes(axes, x.dim());
  for (size_t axis = 0; axis < x.sizes().size(); ++axis) {
    if ((reduced >> axis & 1) != 0 && !symbolic::require_at_least(x.sizes()[axis], 1)) {
      refuse(op, ": axis ", axis, " of ", meta_of(x), " is empty");
    }
  }
  return x;
}

}  // namespace

Tensor sum(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kSum, widened(x), axes, keepdim);
}

Tensor prod(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kProd, widened(x), axes, keepdim);
}

Tensor cumsum(const Tensor& x, int64_t axis) {
  return call(linked(ops::CumSum{}), {widened(x), list_operand({axis})});
}

Tensor mean(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kMean, floats("mean", x), axes, keepdim);
}

Tensor norm(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kL2, floats("norm", x), axes, keepdim);
}

Tensor amax(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kMax, not_empty("amax", x, axes), axes, keepdim);
}

Tensor amin(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kMin, not_empty("amin", x, axes), axes, keepdim);
}

Tensor any(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kMax, x.to(kBool), axes, keepdim);
}

Tensor all(const Tensor& x, const Ints& axes, bool keepdim) {
  return reduce(Kind::kMin, x.to(kBool), axes, keepdim);
}

Tensor argmax(const Tensor& x, int64_t axis, bool keepdim) {
  return call(linked(ops::ArgReduce{.largest = true, .axis = axis, .keepdim = keepdim}), {x});
}

Tensor argmin(const Tensor& x, int64_t axis, bool keepdim) {
  return call(linked(ops::ArgReduce{.largest = false, .axis = axis, .keepdim = keepdim}), {x});
}

Tensor softmax(const Tensor& x, int64_t axis) {
  return call(linked(ops::Softmax{axis, false}), {x});
}

Tensor log_softmax(const Tensor& x, int64_t axis) {
  return call(linked(ops::Softmax{axis, true}), {x});
}

TopKResult topk(const Tensor& x, const Dim& k, int64_t axis, bool largest) {
  const Tensors results = dispatch(linked(ops::TopK{axis, largest}), Tensors{x, list_operand({k})});
  return {results[0], results[1]};
}

double max_abs_difference(const Tensor& a, const Tensor& b) {
  if (!same_shape(a.sizes(), b.sizes())) {
    refuse("max_abs_difference: expected one shape, but got ", a.sizes(), " and ", b.sizes());
  }
  const std::vector<double> left = a.to_vector<double>();
  const std::vector<double> right = b.to_vector<double>();
  double largest = 0;
  for (size_t i = 0; i < left.size(); ++i) {
    if (left[i] == right[i] || (std::isnan(left[i]) && std::isnan(right[i]))) continue;
    const double difference = std::abs(left[i] - right[i]);
    if (std::isnan(difference)) return std::numeric_limits<double>::infinity();
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace revenant
