// Elementary functions on float32 vectors of any width. All pass NaN on, and saturate exactly.

// Highway includes this once per target.
#if defined(REVENANT_TENSOR_CPU_SIMD_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef REVENANT_TENSOR_CPU_SIMD_MATH_INL_H_
#undef REVENANT_TENSOR_CPU_SIMD_MATH_INL_H_
#else
#define REVENANT_TENSOR_CPU_SIMD_MATH_INL_H_
#endif

#include "revenant/cpu/simd/targets.h"

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace revenant::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The larger of x and `floor`; NaN if x is. On x86, Max returns its second operand for a NaN.
template <class V>
HWY_INLINE V at_least(V x, V floor) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::Max(floor, x);
#else
  return hn::IfThenElse(hn::Lt(x, floor), floor, x);
#endif
}

// The smaller of x and `ceiling`; NaN if x is.
template <class V>
HWY_INLINE V at_most(V x, V ceiling) {
#if HWY_ARCH_X86 && HWY_TARGET != HWY_EMU128
  return hn::Min(ceiling, x);
#else
  return hn::IfThenElse(hn::Gt(x, ceiling), ceiling, x);
#endif
}

// max(x, 0).
template <class D, class V = hn::Vec<D>>
HWY_INLINE V relu(D d, V x) {
  return at_least(x, hn::Zero(d));
}

// tanh(x / kStretch) / kStretch, by a minimax rational function of degrees 9 and 8. Past the point
// where tanh rounds to 1 it keeps growing, so the caller clamps it.
template <int kStretch, class D, class V = hn::Vec<D>>
HWY_INLINE V unclamped_tanh(D d, V x) {
  constexpr float k2 = 1.0F / (kStretch * kStretch);
  constexpr float k4 = k2 * k2;
  const V s = hn::Min(hn::Mul(x, x), hn::Set(d, 9.5F * 9.5F / k2));
  V p = hn::MulAdd(s, hn::Set(d, 1.414658968e-08F * k4 * k4 * k2),
                   hn::Set(d, 2.117150689e-05F * k4 * k4));
  V q =
      hn::MulAdd(s, hn::Set(d, 8.097699720e-07F * k4 * k4), hn::Set(d, 3.341277188e-04F * k4 * k2));
  p = hn::MulAdd(s, p, hn::Set(d, 3.529523732e-03F * k4 * k2));
  q = hn::MulAdd(s, q, hn::Set(d, 2.600593120e-02F * k4));
  p = hn::MulAdd(s, p, hn::Set(d, 1.340955496e-01F * k4));
  q = hn::MulAdd(s, q, hn::Set(d, 4.674288034e-01F * k2));
  p = hn::MulAdd(s, p, hn::Set(d, k2));
  q = hn::MulAdd(s, q, hn::Set(d, 1.0F));
  return hn::Div(hn::Mul(x, p), q);
}

// tanh(x), within 4e-7 relative to the true value.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V tanh(D d, V x) {
  return at_most(at_least(unclamped_tanh<1>(d, x), hn::Set(d, -1.0F)), hn::Set(d, 1.0F));
}

// The logistic function, within 3e-7 absolute. Quicker than sigmoid(), but coarse close to zero.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V gate_sigmoid(D d, V x) {
  const V y = hn::Add(unclamped_tanh<2>(d, x), hn::Set(d, 0.5F));
  return at_most(at_least(y, hn::Zero(d)), hn::Set(d, 1.0F));
}

// e^x, within 2e-7 relative to the true value; it overflows and underflows where float32 does.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V exp(D d, V x) {
  const hn::RebindToSigned<D> di;
  x = at_most(at_least(x, hn::Set(d, -105.0F)), hn::Set(d, 89.0F));
  // Adding 1.5 * 2^23 rounds to an integer, and leaves it in the low bits.
  const V shifter = hn::Set(d, 12582912.0F);
  const V shifted = hn::MulAdd(x, hn::Set(d, 1.442695041F), shifter);
  const V n = hn::Sub(shifted, shifter);
  // x - n * ln(2), with a first part of ln(2) so short that its product is exact.
  V r = hn::NegMulAdd(n, hn::Set(d, 0.693145751953125F), x);
  r = hn::NegMulAdd(n, hn::Set(d, 1.42860682e-06F), r);
  V p = hn::MulAdd(r, hn::Set(d, 1.381457952e-03F), hn::Set(d, 8.368741101e-03F));
  p = hn::MulAdd(r, p, hn::Set(d, 4.166839000e-02F));
  p = hn::MulAdd(r, p, hn::Set(d, 1.666652043e-01F));
  p = hn::MulAdd(r, p, hn::Set(d, 4.999999344e-01F));
  p = hn::MulAdd(r, p, hn::Set(d, 1.0F));
  p = hn::MulAdd(r, p, hn::Set(d, 1.0F));
  // 2^n in two factors, because one exponent field cannot hold the whole range of n.
  const auto exponent = hn::Sub(hn::BitCast(di, shifted), hn::BitCast(di, shifter));
  const auto half = hn::ShiftRight<1>(exponent);
  const auto bias = hn::Set(di, 127);
  const V first = hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(half, bias)));
  const V second = hn::BitCast(d, hn::ShiftLeft<23>(hn::Add(hn::Sub(exponent, half), bias)));
  return hn::Mul(hn::Mul(p, first), second);
}

// The logistic function, within 3e-7 relative to the true value, tiny values included.
template <class D, class V = hn::Vec<D>>
HWY_INLINE V sigmoid(D d, V x) {
  const V one = hn::Set(d, 1.0F);
  const V e = exp(d, hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, hn::Zero(d)), e, one), hn::Add(one, e));
}

}  // namespace revenant::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
