// Choosing code by dtype, and arithmetic on single elements that is defined for every value.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "revenant/base/text.h"
#include "revenant/tensor/kernel.h"

namespace revenant::cpu {

[[noreturn]] inline void refuse_dtype(DType dtype) {
  fail(ErrorKind::kUnsupported, "the CPU cannot compute this on ", dtype, "; cast it first");
}

// Returns choose(T{}), where T is the element type of float32 or float64.
template <typename Choose>
auto for_float_type(DType dtype, const Choose& choose) {
  if (dtype == kFloat32) return choose(float{});
  if (dtype != kFloat64) refuse_dtype(dtype);
  return choose(double{});
}

// The same for every dtype that has arithmetic.
template <typename Choose>
auto for_arithmetic_type(DType dtype, const Choose& choose) {
  if (dtype == kInt64) return choose(int64_t{});
  if (dtype == kInt32) return choose(int32_t{});
  if (dtype == kUInt8) return choose(uint8_t{});
  if (dtype == kBool) return choose(bool{});
  return for_float_type(dtype, choose);
}

// Stands for any element of that size, where elements are only moved.
template <size_t kBytes>
struct [[gnu::may_alias]] Opaque {
  std::byte bytes[kBytes];
};

// Returns choose(Opaque<element size>{}).
template <typename Choose>
auto for_element_size(DType dtype, const Choose& choose) {
  const size_t size = element_size(dtype);
  if (size == 4) return choose(Opaque<4>{});
  if (size == 8) return choose(Opaque<8>{});
  if (size == 2) return choose(Opaque<2>{});
  return choose(Opaque<1>{});
}

// Reads an element. A bool from a file or from the caller's memory can be any byte.
template <typename T>
T element_at(const T* data, int64_t index) {
  if constexpr (std::is_same_v<T, bool>) {
    return reinterpret_cast<const uint8_t*>(data)[index] != 0;
  } else {
    return data[index];
  }
}

// An element of a contiguous int64 or int32 tensor.
inline int64_t integer_at(const View& view, int64_t index) {
  return view.dtype == kInt64 ? view.as<int64_t>()[index] : view.as<int32_t>()[index];
}

template <typename T>
bool is_nan(T value) {
  if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
  return false;
}

// The type in which sums and products of T wrap around instead of overflowing.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T, uint64_t>;

// The type in which long sums of T are kept.
template <typename T>
using WideSum = std::conditional_t<std::is_floating_point_v<T>, double, uint64_t>;

template <typename T>
T sum_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
}

template <typename T>
T difference_of(T a, T b) {
  return static_cast<T>(static_cast<Wrapping<T>>(a) - static_cast<Wrapping<T>>(b));
}

template <typename T>
T product_of(T a, T b) {
  const Wrapping<T> product = static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b);
  return static_cast<T>(product);
}

// NaN if either is.
template <typename T>
T larger_of(T a, T b) {
  return a < b || is_nan(b) ? b : a;
}

// NaN if either is.
template <typename T>
T smaller_of(T a, T b) {
  return b < a || is_nan(b) ? b : a;
}

// What no value is above.
template <typename T>
constexpr T highest_value() {
  using Limits = std::numeric_limits<T>;
  return Limits::has_infinity ? Limits::infinity() : Limits::max();
}

// What no value is below.
template <typename T>
constexpr T lowest_value() {
  if constexpr (std::is_floating_point_v<T>) return -highest_value<T>();
  return std::numeric_limits<T>::lowest();
}

// static_cast, except that floats saturate as integers, with NaN as 0.
template <typename To, typename From>
To convert_element(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    if (std::isnan(value)) return 0;
    if (value <= static_cast<From>(lowest_value<To>())) return lowest_value<To>();
    if (value >= static_cast<From>(highest_value<To>())) return highest_value<To>();
  }
  return static_cast<To>(value);
}

}  // namespace revenant::cpu
