// Elementwise functions, with PyTorch's broadcasting and type promotion.
#pragma once

#include <concepts>
#include <cstdint>

#include "revenant/tensor/tensor.h"

namespace revenant {

// Either side may be a number or a size.
Tensor add(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor sub(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor mul(const TensorOrScalar& a, const TensorOrScalar& b);
// True division: integers give float32.
Tensor div(const TensorOrScalar& a, const TensorOrScalar& b);
// What is left after division, with b's sign.
Tensor remainder(const TensorOrScalar& a, const TensorOrScalar& b);
// a to the power b.
Tensor pow(const TensorOrScalar& a, const TensorOrScalar& b);
// These pass NaN on.
Tensor maximum(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor minimum(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor clamp(const Tensor& x, const TensorOrScalar& low, const TensorOrScalar& high);

// Comparisons and logic give bool tensors.
Tensor eq(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor ne(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor lt(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor le(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor gt(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor ge(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor logical_and(const Tensor& a, const Tensor& b);
Tensor logical_or(const Tensor& a, const Tensor& b);
Tensor logical_not(const Tensor& x);
// a where the bool `condition` holds, otherwise b.
Tensor where(const Tensor& condition, const TensorOrScalar& a, const TensorOrScalar& b);

// On integers.
Tensor bitwise_and(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor bitwise_or(const TensorOrScalar& a, const TensorOrScalar& b);
Tensor bitwise_xor(const TensorOrScalar& a, const TensorOrScalar& b);

// These keep the dtype.
Tensor abs(const Tensor& x);
Tensor neg(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);
Tensor relu(const Tensor& x);

// PyTorch's `approximate` argument of gelu.
enum class GeluApproximation : uint8_t { kNone, kTanh };

// These give float32 for integers.
Tensor exp(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor atan2(const Tensor& y, const Tensor& x);
Tensor erf(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor softplus(const Tensor& x);
Tensor silu(const Tensor& x);
Tensor mish(const Tensor& x);
Tensor softsign(const Tensor& x);
Tensor gelu(const Tensor& x, GeluApproximation approximate = GeluApproximation::kNone);
Tensor hardsigmoid(const Tensor& x);
Tensor hardswish(const Tensor& x);
Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01);
Tensor elu(const Tensor& x, double alpha = 1);
// `weight` has one slope, or one for each channel on axis 1.
Tensor prelu(const Tensor& x, const Tensor& weight);

// Internal: the operators below apply when at least one side is a tensor.
template <typename A, typename B>
concept TensorOperands = (std::same_as<A, Tensor> && std::convertible_to<B, TensorOrScalar>) ||
                         (std::same_as<B, Tensor> && std::convertible_to<A, TensorOrScalar>);

// There is no == or !=: use eq and ne, or is_same.
inline Tensor operator-(const Tensor& x) { return neg(x); }
template <typename A, TensorOperands<A> B>
Tensor operator+(const A& a, const B& b) {
  return add(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator-(const A& a, const B& b) {
  return sub(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator*(const A& a, const B& b) {
  return mul(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator/(const A& a, const B& b) {
  return div(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator<(const A& a, const B& b) {
  return lt(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator<=(const A& a, const B& b) {
  return le(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator>(const A& a, const B& b) {
  return gt(a, b);
}
template <typename A, TensorOperands<A> B>
Tensor operator>=(const A& a, const B& b) {
  return ge(a, b);
}

}  // namespace revenant
