// The less common functions on float32 vectors, each within a few units in the last place.

// Highway includes this once per target.
#if defined(REVENANT_TENSOR_CPU_ELEMENTWISE_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REVENANT_TENSOR_CPU_ELEMENTWISE_FUNCTIONS_INL_H_
#undef REVENANT_TENSOR_CPU_ELEMENTWISE_FUNCTIONS_INL_H_
#else
#define REVENANT_TENSOR_CPU_ELEMENTWISE_FUNCTIONS_INL_H_
#endif

#include <cmath>
#include <limits>
#include <numbers>

#include "revenant/cpu/simd/math-inl.h"
#include "revenant/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {

HWY_INLINE Floats splat(float value) { return hn::Set(kFloats, value); }

// The polynomial with these coefficients, highest power first.
template <typename... Coefficients>
HWY_INLINE Floats polynomial(Floats x, float first, Coefficients... rest) {
  Floats sum = splat(first);
  ((sum = hn::MulAdd(sum, x, splat(rest))), ...);
  return sum;
}

// clamp(slope * x + offset, 0, 1).
HWY_INLINE Floats ramp(Floats x, Floats slope, Floats offset) {
  return at_most(relu(kFloats, hn::MulAdd(x, slope, offset)), splat(1));
}

// log((1 + s) / (1 - s)) for |s| up to 1/3, by its series.
HWY_INLINE Floats log_of_ratio(Floats s) {
  const Floats square = hn::Mul(s, s);
  const Floats tail = polynomial(square, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 0.4F, 2.0F / 3);
  return hn::MulAdd(hn::Mul(s, square), tail, hn::Add(s, s));
}

HWY_INLINE Floats logarithm(Floats x) {
  using Limits = std::numeric_limits<float>;
  const hn::RebindToSigned<FloatTag> ints;
  const auto subnormal = hn::Lt(x, splat(Limits::min()));
  const auto bits = hn::BitCast(ints, hn::IfThenElse(subnormal, hn::Mul(x, splat(0x1p23F)), x));
  // x = m * 2^e, with m between the square roots of 1/2 and 2.
  const auto e = hn::ShiftRight<23>(hn::Sub(bits, hn::Set(ints, 0x3F3504F3)));
  const Floats m = hn::BitCast(kFloats, hn::Sub(bits, hn::ShiftLeft<23>(e)));
  const Floats exponent =
      hn::Sub(hn::ConvertTo(kFloats, e), hn::IfThenElseZero(subnormal, splat(23)));
  const Floats log_m = log_of_ratio(hn::Div(hn::Sub(m, splat(1)), hn::Add(m, splat(1))));
  Floats y = hn::MulAdd(exponent, splat(std::numbers::ln2_v<float>), log_m);
  y = hn::IfThenElse(hn::Eq(x, splat(Limits::infinity())), x, y);
  y = hn::IfThenElse(hn::Eq(x, hn::Zero(kFloats)), splat(-Limits::infinity()), y);
  return hn::IfThenElse(hn::Ge(x, hn::Zero(kFloats)), y, splat(Limits::quiet_NaN()));
}

HWY_INLINE Floats softplus(Floats x) {
  const Floats e = exp(kFloats, hn::Neg(hn::Abs(x)));
  return hn::Add(relu(kFloats, x), log_of_ratio(hn::Div(e, hn::Add(e, splat(2)))));
}

// e^x - 1, without cancellation near zero.
HWY_INLINE Floats exp_minus_one(Floats x) {
  const Floats series = polynomial(x, 1.0F / 40320, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24,
                                   1.0F / 6, 0.5F, 1.0F);
  return hn::IfThenElse(hn::Lt(hn::Abs(x), splat(0.5F)), hn::Mul(x, series),
                        hn::Sub(exp(kFloats, x), splat(1)));
}

// erfc(z) for z >= 0, given z and its square. The polynomial is a least-squares fit.
HWY_INLINE Floats error_complement(Floats z, Floats square) {
  const Floats t = hn::Div(splat(2), hn::Add(z, splat(2)));
  const Floats fit = polynomial(
      t, 1.293154836e-02F, -1.263949804e-01F, 4.353974881e-01F, -6.774035378e-01F, 4.263704673e-01F,
      -1.005005308e-01F, 2.261124569e-01F, 2.385593812e-01F, 2.828633406e-01F, 2.820643501e-01F);
  return hn::Mul(hn::Mul(t, fit), exp(kFloats, hn::Neg(square)));
}

HWY_INLINE Floats error_function(Floats x) {
  const Floats square = hn::Mul(x, x);
  const Floats fit =
      polynomial(square, 7.847259126e-05F, -8.008189323e-04F, 5.188098889e-03F, -2.685369110e-02F,
                 1.128358225e-01F, -3.761262557e-01F, 1.128379166e+00F);
  const Floats far = hn::Sub(splat(1), error_complement(hn::Abs(x), square));
  return hn::IfThenElse(hn::Gt(square, splat(1)), hn::CopySignToAbs(far, x), hn::Mul(x, fit));
}

HWY_INLINE Floats gelu(Floats x) {
  const Floats half = splat(0.5F);
  const Floats z = hn::Mul(hn::Abs(x), splat(std::numbers::sqrt2_v<float> / 2));
  const Floats tail = hn::Mul(half, error_complement(z, hn::Mul(hn::Mul(half, x), x)));
  return hn::Mul(x, hn::IfThenElse(hn::Lt(x, hn::Zero(kFloats)), tail, hn::Sub(splat(1), tail)));
}

HWY_INLINE Floats gelu_by_tanh(Floats x) {
  constexpr float kSlope = 1.595769122F;  // 2 * sqrt(2 / pi)
  const Floats inner = hn::Mul(x, polynomial(hn::Mul(x, x), 0.044715F * kSlope, kSlope));
  return hn::Mul(x, sigmoid(kFloats, inner));
}

}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
