// Kernels that compute each element from the same element of their operands.
#pragma once

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

template <typename T>
REVENANT_DEVICE T unary(const UnaryFunction& op, T x) {
  using Kind = ops::UnaryKind;
  const auto alpha = static_cast<T>(op.alpha);
  constexpr auto kInverseRoot2 = static_cast<T>(0.70710678118654752440);
  constexpr auto kRoot8OverPi = static_cast<T>(1.59576912160573071176);
  switch (op.kind) {
    case Kind::kAbs:
      return std::fabs(x);
    case Kind::kNeg:
      return -x;
    case Kind::kSign:
      return is_nan(x) ? x : T(x > 0) - T(x < 0);
    case Kind::kRelu:
      return larger<T>(x, 0);
    case Kind::kFloor:
      return std::floor(x);
    case Kind::kCeil:
      return std::ceil(x);
    case Kind::kRound:
      return std::rint(x);
    case Kind::kExp:
      return std::exp(x);
    case Kind::kLog:
      return std::log(x);
    case Kind::kSqrt:
      return std::sqrt(x);
    case Kind::kReciprocal:
      return 1 / x;
    case Kind::kSin:
      return std::sin(x);
    case Kind::kCos:
      return std::cos(x);
    case Kind::kAsin:
      return std::asin(x);
    case Kind::kAcos:
      return std::acos(x);
    case Kind::kAtan:
      return std::atan(x);
    case Kind::kSinh:
      return std::sinh(x);
    case Kind::kCosh:
      return std::cosh(x);
    case Kind::kAsinh:
      return std::asinh(x);
    case Kind::kAcosh:
      return std::acosh(x);
    case Kind::kAtanh:
      return std::atanh(x);
    case Kind::kErf:
      return std::erf(x);
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kSoftplus:
      return softplus(x);
    case Kind::kGelu:
      return x / 2 * std::erfc(-x * kInverseRoot2);
    case Kind::kGeluTanh:
      return x * sigmoid(kRoot8OverPi * (x + T(0.044715) * x * x * x));
    case Kind::kSilu:
      return x * sigmoid(x);
    case Kind::kHardSwish:
      return x * clamp<T>(x / 6 + T(0.5), 0, 1);
    case Kind::kHardSigmoid:
      return clamp<T>(alpha * x + static_cast<T>(op.beta), 0, 1);
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kNot:
      break;
  }
  return x;
}

REVENANT_DEVICE int64_t unary(const UnaryFunction& op, int64_t x) {
  using Kind = ops::UnaryKind;
  switch (op.kind) {
    case Kind::kNot:
      return x == 0 ? 1 : 0;
    case Kind::kAbs:
      return x < 0 ? minus<int64_t>(0, x) : x;
    case Kind::kNeg:
      return minus<int64_t>(0, x);
    case Kind::kSign:
      return clamp<int64_t>(x, -1, 1);
    case Kind::kRelu:
      return larger<int64_t>(x, 0);
    default:
      return x;  // Rounding.
  }
}

REVENANT_DEVICE void run(const Unary& op, int64_t item) {
  const Offsets<2> at = locate(op.walk, item);
  with_number(op.x, [&]<typename T>(T) {
    store(op.out, at.in[0], unary(op.function, load<T>(op.x, at.in[1])));
  });
}

// Whether an integer can be divided by `divisor` as C++ does it. Reports zero.
REVENANT_DEVICE bool divides_plainly(int64_t divisor, Fault* fault) {
  if (divisor == 0) report(fault, {Fault::kZeroDivisor, 0, 0, 0, 0});
  return divisor != 0 && divisor != -1;
}

template <typename T>
REVENANT_DEVICE T quotient(T a, T b, [[maybe_unused]] Fault* fault) {
  if constexpr (kIsFloat<T>) {
    return a / b;
  } else {
    return divides_plainly(b, fault) ? a / b : times(a, b);
  }
}

template <typename T>
REVENANT_DEVICE T rest(T a, T b, bool has_divisors_sign, [[maybe_unused]] Fault* fault) {
  T left = 0;
  if constexpr (kIsFloat<T>) {
    left = std::fmod(a, b);
  } else if (divides_plainly(b, fault)) {
    left = a % b;
  }
  return has_divisors_sign && left != 0 && (left < 0) != (b < 0) ? left + b : left;
}

template <typename T>
REVENANT_DEVICE T power(T base, T exponent, [[maybe_unused]] Fault* fault) {
  if constexpr (kIsFloat<T>) {
    return std::pow(base, exponent);
  } else {
    if (exponent < 0 && divides_plainly(base, fault) && base != 1) return 0;
    T result = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0;
         bits /= 2, base = times(base, base)) {
      if (bits % 2 == 1) result = times(result, base);
    }
    return result;
  }
}

template <typename T>
REVENANT_DEVICE T arithmetic(Binary::Kind kind, T a, T b, Fault* fault) {
  using Kind = Binary::Kind;
  if constexpr (!kIsFloat<T>) {
    if (kind == Kind::kBitAnd) return a & b;
    if (kind == Kind::kBitOr) return a | b;
    if (kind == Kind::kBitXor) return a ^ b;
  }
  switch (kind) {
    case Kind::kAdd:
    case Kind::kOr:
      return plus(a, b);
    case Kind::kMaximum:
      return larger(a, b);
    case Kind::kMinimum:
      return smaller(a, b);
    case Kind::kSub:
      return minus(a, b);
    case Kind::kDiv:
      return quotient(a, b, fault);
    case Kind::kRemainder:
    case Kind::kFmod:
      return rest(a, b, kind == Kind::kRemainder, fault);
    case Kind::kPow:
      return power(a, b, fault);
    case Kind::kPrelu:
      return a < 0 ? times(a, b) : a;
    default:
      return times(a, b);  // kMul and kAnd.
  }
}

template <typename T>
REVENANT_DEVICE bool compare(Binary::Kind kind, T a, T b) {
  switch (kind) {
    case Binary::Kind::kEqual:
      return a == b;
    case Binary::Kind::kLess:
      return a < b;
    case Binary::Kind::kLessEqual:
      return a <= b;
    case Binary::Kind::kGreater:
      return a > b;
    default:
      return a >= b;
  }
}

REVENANT_DEVICE void run(const Binary& op, int64_t item) {
  const Offsets<3> at = locate(op.walk, item);
  with_number(op.a, [&]<typename T>(T) {
    const T a = load<T>(op.a, at.in[1]);
    const T b = load<T>(op.b, at.in[2]);
    if (!op.is_comparison) return store(op.out, at.in[0], arithmetic(op.kind, a, b, op.fault));
    write(op.out.data, at.in[0], compare(op.kind, a, b));
  });
}

REVENANT_DEVICE void run(const Where& op, int64_t item) {
  const auto [to, condition, a, b] = locate(op.walk, item).in;
  if (read<uint8_t>(op.condition.data, condition) != 0) return move(op.out, to, op.a, a);
  move(op.out, to, op.b, b);
}

REVENANT_DEVICE void run(const Arange& op, int64_t item) {
  store(op.out, item, plus(op.start, times(item, op.step)));
}

REVENANT_DEVICE void run(const BatchNorm& op, int64_t item) {
  const int64_t channel = item / op.channels.inner % op.channels.length;
  with_float(op.x.dtype, [&]<typename T>(T) {
    T value = load<T>(op.x, item) - load_or<T>(op.mean, channel, 0);
    if (op.variance.data != nullptr)
      value /= std::sqrt(load<T>(op.variance, channel) + static_cast<T>(op.eps));
    store(op.out, item,
          value * load_or<T>(op.weight, channel, 1) + load_or<T>(op.bias, channel, 0));
  });
}

}  // namespace revenant::cuda::kernels
