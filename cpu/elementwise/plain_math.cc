// Unary and binary functions on every arithmetic dtype, one element at a time.
#include <cmath>
#include <numbers>

#include "revenant/cpu/elementwise/block.h"

namespace revenant::cpu {
namespace {

using UnaryKind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;

// The block function of a lambda that takes x, or x and the layout with its constants.
template <typename T, typename Compute>
BlockFunction unary_block(Compute /*compute*/) {
  return [](void* out, const void* a, const void* b, int64_t rows, int64_t columns,
            const BlockLayout& layout) {
    for_each_in_block<T, T>(out, a, b, rows, columns, layout, [&](T x) {
      if constexpr (std::is_invocable_v<Compute, T>) {
        return static_cast<T>(Compute{}(x));
      } else {
        return static_cast<T>(Compute{}(x, layout));
      }
    });
  };
}

template <typename T, auto kCompute>
void binary_block(void* out, const void* a, const void* b, int64_t rows, int64_t columns,
                  const BlockLayout& layout) {
  using Result = decltype(kCompute(T{}, T{}));
  for_each_in_block<Result, T>(out, a, b, rows, columns, layout,
                               [](T x, T y) { return kCompute(x, y); });
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }
double unit_clamp(double x) { return smaller_of(larger_of(x, 0.0), 1.0); }

template <typename T>
BlockFunction float_unary(UnaryKind kind) {
  const auto block = [](auto compute) { return unary_block<T>(compute); };
  switch (kind) {
    case UnaryKind::kAbs:
      return block([](T x) { return std::abs(x); });
    case UnaryKind::kNeg:
      return block([](T x) { return -x; });
    case UnaryKind::kSign:
      return block([](T x) { return std::isnan(x) ? x : T(x > 0) - T(x < 0); });
    case UnaryKind::kRelu:
      return block([](T x) { return x < 0 ? 0 : x; });
    case UnaryKind::kFloor:
      return block([](T x) { return std::floor(x); });
    case UnaryKind::kCeil:
      return block([](T x) { return std::ceil(x); });
    case UnaryKind::kRound:
      return block([](T x) { return std::nearbyint(x); });
    case UnaryKind::kExp:
      return block([](T x) { return std::exp(x); });
    case UnaryKind::kLog:
      return block([](T x) { return std::log(x); });
    case UnaryKind::kSqrt:
      return block([](T x) { return std::sqrt(x); });
    case UnaryKind::kReciprocal:
      return block([](T x) { return 1 / x; });
    case UnaryKind::kSin:
      return block([](T x) { return std::sin(x); });
    case UnaryKind::kCos:
      return block([](T x) { return std::cos(x); });
    case UnaryKind::kAsin:
      return block([](T x) { return std::asin(x); });
    case UnaryKind::kAcos:
      return block([](T x) { return std::acos(x); });
    case UnaryKind::kAtan:
      return block([](T x) { return std::atan(x); });
    case UnaryKind::kSinh:
      return block([](T x) { return std::sinh(x); });
    case UnaryKind::kCosh:
      return block([](T x) { return std::cosh(x); });
    case UnaryKind::kAsinh:
      return block([](T x) { return std::asinh(x); });
    case UnaryKind::kAcosh:
      return block([](T x) { return std::acosh(x); });
    case UnaryKind::kAtanh:
      return block([](T x) { return std::atanh(x); });
    case UnaryKind::kErf:
      return block([](T x) { return std::erf(x); });
    case UnaryKind::kSigmoid:
      return block([](T x) { return logistic(x); });
    case UnaryKind::kTanh:
      return block([](T x) { return std::tanh(x); });
    case UnaryKind::kSoftplus:
      return block([](T x) { return larger_of<T>(x, 0) + std::log1p(std::exp(-std::abs(x))); });
    case UnaryKind::kGelu:
      return block([](double x) { return 0.5 * x * std::erfc(-x / std::numbers::sqrt2); });
    case UnaryKind::kGeluTanh:
      return block([](double x) {
        return x * logistic(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x));
      });
    case UnaryKind::kSilu:
      return block([](T x) { return x * logistic(x); });
    case UnaryKind::kHardSwish:
      return block([](double x) { return x * unit_clamp(x / 6 + 0.5); });
    case UnaryKind::kHardSigmoid:
      return block([](T x, const BlockLayout& op) { return unit_clamp(op.alpha * x + op.beta); });
    case UnaryKind::kLeakyRelu:
      return block([](T x, const BlockLayout& op) { return x < 0 ? op.alpha * x : x; });
    case UnaryKind::kElu:
      return block([](T x, const BlockLayout& op) { return x < 0 ? op.alpha * std::expm1(x) : x; });
    case UnaryKind::kNot:
      break;
  }
  refuse_dtype(dtype_of<T>());
}

template <typename T>
bool is_negative(T x) {
  if constexpr (std::is_signed_v<T>) return x < 0;
  return false;
}

template <typename T>
BlockFunction integer_unary(UnaryKind kind) {
  const auto block = [](auto compute) { return unary_block<T>(compute); };
  switch (kind) {
    case UnaryKind::kNot:
      return block([](T x) { return x == 0; });
    case UnaryKind::kAbs:
      return block([](T x) { return is_negative(x) ? difference_of<T>(0, x) : x; });
    case UnaryKind::kNeg:
      return block([](T x) { return difference_of<T>(0, x); });
    case UnaryKind::kSign:
      return block([](T x) { return is_negative(x) ? T(-1) : T(x != 0); });
    case UnaryKind::kRelu:
      return block([](T x) { return is_negative(x) ? T{0} : x; });
    case UnaryKind::kFloor:
    case UnaryKind::kCeil:
    case UnaryKind::kRound:
      return block([](T x) { return x; });
    default:
      refuse_dtype(dtype_of<T>());
  }
}

// Whether an integer divisor is -1, by which the lowest value cannot be divided.
template <typename T>
bool only_negates(T divisor) {
  return is_negative(divisor) && divisor == T(-1);
}

template <typename T>
T quotient_of(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    if (only_negates(b)) return difference_of<T>(0, a);
  }
  return a / b;
}

template <typename T>
T truncated_remainder(T a, T b) {
  if constexpr (std::is_integral_v<T>) {
    return only_negates(b) ? 0 : a % b;
  } else {
    return std::fmod(a, b);
  }
}

template <typename T>
T floored_remainder(T a, T b) {
  const T rest = truncated_remainder(a, b);
  return rest != 0 && is_negative(rest) != is_negative(b) ? sum_of(rest, b) : rest;
}

template <typename T>
T power_of(T base, T exponent) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::pow(base, exponent);
  } else {
    if (is_negative(exponent) && !only_negates(base) && base != 1) return 0;
    T power = 1;
    for (auto bits = static_cast<uint64_t>(exponent); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) power = product_of(power, base);
      base = product_of(base, base);
    }
    return power;
  }
}

template <typename T>
T prelu_of(T x, T slope) {
  return is_negative(x) ? product_of(x, slope) : x;
}

template <typename T, typename Operation>
T on_bits(T a, T b) {
  return static_cast<T>(Operation{}(a, b));
}

template <typename T>
BlockFunction number_binary(BinaryKind kind) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    if (kind == BinaryKind::kBitAnd) return binary_block<T, on_bits<T, std::bit_and<>>>;
    if (kind == BinaryKind::kBitOr) return binary_block<T, on_bits<T, std::bit_or<>>>;
    if (kind == BinaryKind::kBitXor) return binary_block<T, on_bits<T, std::bit_xor<>>>;
  }
  if constexpr (!std::is_same_v<T, bool>) {
    if (kind == BinaryKind::kSub) return binary_block<T, difference_of<T>>;
    if (kind == BinaryKind::kDiv) return binary_block<T, quotient_of<T>>;
    if (kind == BinaryKind::kRemainder) return binary_block<T, floored_remainder<T>>;
    if (kind == BinaryKind::kFmod) return binary_block<T, truncated_remainder<T>>;
    if (kind == BinaryKind::kPow) return binary_block<T, power_of<T>>;
    if (kind == BinaryKind::kPrelu) return binary_block<T, prelu_of<T>>;
  }
  refuse_dtype(dtype_of<T>());
}

template <typename T, typename Comparison>
bool compare(T a, T b) {
  return Comparison{}(a, b);
}

template <typename T>
BlockFunction any_binary(BinaryKind kind) {
  switch (kind) {
    case BinaryKind::kAdd:
    case BinaryKind::kOr:
      return binary_block<T, sum_of<T>>;
    case BinaryKind::kMul:
    case BinaryKind::kAnd:
      return binary_block<T, product_of<T>>;
    case BinaryKind::kMaximum:
      return binary_block<T, larger_of<T>>;
    case BinaryKind::kMinimum:
      return binary_block<T, smaller_of<T>>;
    case BinaryKind::kEqual:
      return binary_block<T, compare<T, std::equal_to<>>>;
    case BinaryKind::kLess:
      return binary_block<T, compare<T, std::less<>>>;
    case BinaryKind::kLessEqual:
      return binary_block<T, compare<T, std::less_equal<>>>;
    case BinaryKind::kGreater:
      return binary_block<T, compare<T, std::greater<>>>;
    case BinaryKind::kGreaterEqual:
      return binary_block<T, compare<T, std::greater_equal<>>>;
    default:
      return number_binary<T>(kind);
  }
}

}  // namespace

BlockFunction plain_unary(UnaryKind kind, DType dtype) {
  return for_arithmetic_type(dtype, [kind]<typename T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      return float_unary<T>(kind);
    } else {
      return integer_unary<T>(kind);
    }
  });
}

BlockFunction plain_binary(BinaryKind kind, DType dtype) {
  return for_arithmetic_type(dtype, [kind]<typename T>(T) { return any_binary<T>(kind); });
}

}  // namespace revenant::cpu
