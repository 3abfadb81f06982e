#include "revenant/tensor/functions/math.h"

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/functions/shaping.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace {

using Unary = ops::Unary::Kind;
using Binary = ops::Binary::Kind;

DType floating(DType dtype) { return is_floating_point(dtype) ? dtype : kFloat32; }

Tensor binary(Binary kind, const TensorOrScalar& a, const TensorOrScalar& b, DType dtype) {
  // As in PyTorch, a number is not rounded to 16 bits before the arithmetic.
  const ops::Binary op{kind};
  if (is_floating_point(dtype) && internal::is_narrow(dtype) && !op.is_comparison() &&
      (is_number(a) || is_number(b)))
    return call(op, {as_tensor(a, kFloat32), as_tensor(b, kFloat32)}).to(dtype);
  return call(op, {as_tensor(a, dtype), as_tensor(b, dtype)});
}

Tensor binary(Binary kind, const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(kind, a, b, promote(a, b));
}

// A number that a narrow integer dtype cannot hold must still compare rightly.
Tensor compare(Binary kind, const TensorOrScalar& a, const TensorOrScalar& b) {
  const DType dtype = promote(a, b);
  const bool is_narrow = !is_floating_point(dtype) && dtype_of(a) != dtype_of(b);
  return binary(kind, a, b, is_narrow ? promote(dtype_of(a), dtype_of(b)) : dtype);
}

Tensor unary(Unary kind, const Tensor& x) { return call(ops::Unary{.kind = kind}, {x}); }

Tensor float_unary(Unary kind, const Tensor& x, double alpha = 0, double beta = 0) {
  return call(ops::Unary{kind, alpha, beta}, {x.to(floating(x.dtype()))});
}

}  // namespace

Tensor add(const TensorOrScalar& a, const TensorOrScalar& b) { return binary(Binary::kAdd, a, b); }
Tensor sub(const TensorOrScalar& a, const TensorOrScalar& b) { return binary(Binary::kSub, a, b); }
Tensor mul(const TensorOrScalar& a, const TensorOrScalar& b) { return binary(Binary::kMul, a, b); }
Tensor remainder(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kRemainder, a, b);
}
Tensor pow(const TensorOrScalar& a, const TensorOrScalar& b) { return binary(Binary::kPow, a, b); }
Tensor maximum(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kMaximum, a, b);
}
Tensor minimum(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kMinimum, a, b);
}
Tensor div(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kDiv, a, b, floating(promote(a, b)));
}
Tensor clamp(const Tensor& x, const TensorOrScalar& low, const TensorOrScalar& high) {
  return minimum(maximum(x, low), high);
}

Tensor eq(const TensorOrScalar& a, const TensorOrScalar& b) {
  return compare(Binary::kEqual, a, b);
}
Tensor lt(const TensorOrScalar& a, const TensorOrScalar& b) { return compare(Binary::kLess, a, b); }
Tensor le(const TensorOrScalar& a, const TensorOrScalar& b) {
  return compare(Binary::kLessEqual, a, b);
}
Tensor gt(const TensorOrScalar& a, const TensorOrScalar& b) {
  return compare(Binary::kGreater, a, b);
}
Tensor ge(const TensorOrScalar& a, const TensorOrScalar& b) {
  return compare(Binary::kGreaterEqual, a, b);
}
Tensor ne(const TensorOrScalar& a, const TensorOrScalar& b) { return logical_not(eq(a, b)); }
Tensor logical_and(const Tensor& a, const Tensor& b) { return binary(Binary::kAnd, a, b, kBool); }
Tensor logical_or(const Tensor& a, const Tensor& b) { return binary(Binary::kOr, a, b, kBool); }
Tensor logical_not(const Tensor& x) { return unary(Unary::kNot, x.to(kBool)); }

Tensor where(const Tensor& condition, const TensorOrScalar& a, const TensorOrScalar& b) {
  const DType dtype = promote(a, b);
  return call(ops::Where{}, {condition, as_tensor(a, dtype), as_tensor(b, dtype)});
}

Tensor bitwise_and(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kBitAnd, a, b);
}
Tensor bitwise_or(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kBitOr, a, b);
}
Tensor bitwise_xor(const TensorOrScalar& a, const TensorOrScalar& b) {
  return binary(Binary::kBitXor, a, b);
}

Tensor abs(const Tensor& x) { return unary(Unary::kAbs, x); }
Tensor neg(const Tensor& x) { return unary(Unary::kNeg, x); }
Tensor sign(const Tensor& x) { return unary(Unary::kSign, x); }
Tensor floor(const Tensor& x) { return unary(Unary::kFloor, x); }
Tensor ceil(const Tensor& x) { return unary(Unary::kCeil, x); }
Tensor round(const Tensor& x) { return unary(Unary::kRound, x); }
Tensor relu(const Tensor& x) { return unary(Unary::kRelu, x); }

Tensor exp(const Tensor& x) { return float_unary(Unary::kExp, x); }
Tensor log(const Tensor& x) { return float_unary(Unary::kLog, x); }
Tensor sqrt(const Tensor& x) { return float_unary(Unary::kSqrt, x); }
Tensor reciprocal(const Tensor& x) { return float_unary(Unary::kReciprocal, x); }
Tensor sin(const Tensor& x) { return float_unary(Unary::kSin, x); }
Tensor cos(const Tensor& x) { return float_unary(Unary::kCos, x); }
Tensor asin(const Tensor& x) { return float_unary(Unary::kAsin, x); }
Tensor acos(const Tensor& x) { return float_unary(Unary::kAcos, x); }
Tensor atan(const Tensor& x) { return float_unary(Unary::kAtan, x); }
Tensor sinh(const Tensor& x) { return float_unary(Unary::kSinh, x); }
Tensor cosh(const Tensor& x) { return float_unary(Unary::kCosh, x); }
Tensor asinh(const Tensor& x) { return float_unary(Unary::kAsinh, x); }
Tensor acosh(const Tensor& x) { return float_unary(Unary::kAcosh, x); }
Tensor atanh(const Tensor& x) { return float_unary(Unary::kAtanh, x); }
Tensor erf(const Tensor& x) { return float_unary(Unary::kErf, x); }
Tensor sigmoid(const Tensor& x) { return float_unary(Unary::kSigmoid, x); }
Tensor tanh(const Tensor& x) { return float_unary(Unary::kTanh, x); }
Tensor softplus(const Tensor& x) { return float_unary(Unary::kSoftplus, x); }
Tensor silu(const Tensor& x) { return float_unary(Unary::kSilu, x); }
Tensor mish(const Tensor& x) { return call(ops::Mish{}, {x.to(floating(x.dtype()))}); }
Tensor softsign(const Tensor& x) { return call(ops::Softsign{}, {x.to(floating(x.dtype()))}); }
Tensor rsqrt(const Tensor& x) { return reciprocal(sqrt(widened(x))).to(floating(x.dtype())); }
Tensor tan(const Tensor& x) { return (sin(widened(x)) / cos(widened(x))).to(floating(x.dtype())); }

Tensor atan2(const Tensor& y, const Tensor& x) {
  const DType dtype = floating(promote(y, x));
  return call(ops::Atan2{}, {y.to(dtype), x.to(dtype)});
}

Tensor hardsigmoid(const Tensor& x) { return float_unary(Unary::kHardSigmoid, x, 1.0 / 6, 0.5); }
Tensor hardswish(const Tensor& x) { return float_unary(Unary::kHardSwish, x); }
Tensor elu(const Tensor& x, double alpha) { return float_unary(Unary::kElu, x, alpha); }

Tensor gelu(const Tensor& x, GeluApproximation approximate) {
  return float_unary(approximate == GeluApproximation::kTanh ? Unary::kGeluTanh : Unary::kGelu, x);
}

Tensor leaky_relu(const Tensor& x, double negative_slope) {
  return float_unary(Unary::kLeakyRelu, x, negative_slope);
}

Tensor prelu(const Tensor& x, const Tensor& weight) {
  Shape sizes;
  if (!weight.numel().same_as(1)) {
    if (x.dim() < 2 || weight.dim() != 1 || !symbolic::require_equal(weight.size(0), x.size(1))) {
      refuse("prelu: the weight, ", meta_of(weight),
             ", must have one slope, or one for each channel of ", meta_of(x));
    }
    sizes.resize(x.sizes().size() - 1, 1);
    sizes[0] = weight.size(0);
  }
  return call(ops::Binary{Binary::kPrelu}, {x, reshape(weight, sizes)});
}

}  // namespace revenant
