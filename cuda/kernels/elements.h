// Finding, loading and storing elements. Kernels compute in float, double or int64_t, which keeps
// them few: narrower integers wrap around when they are stored.
#pragma once

#include <cmath>
#include <type_traits>

#include "revenant/cuda/kernels/platform.h"

namespace revenant::cuda::kernels {

template <typename T>
inline constexpr bool kIsFloat = std::is_floating_point_v<T>;

template <int N>
struct Offsets {
  int64_t in[N];
};

// Where step `index` of a walk lies in each array.
template <int N>
REVENANT_DEVICE Offsets<N> locate(const Walk<N>& walk, int64_t index) {
  Offsets<N> at{};
  for (int axis = walk.rank - 1; axis >= 0; --axis) {
    const int64_t outer = axis == 0 ? 0 : index / walk.sizes[axis];
    const int64_t place = index - outer * walk.sizes[axis];
    for (int i = 0; i < N; ++i) at.in[i] += place * walk.strides[axis][i];
    index = outer;
  }
  return at;
}

// The offset of an element of a line.
REVENANT_DEVICE int64_t locate(const Lines& lines, int64_t line, int64_t place) {
  return (line / lines.inner * lines.length + place) * lines.inner + line % lines.inner;
}

// T is the array's own type, or int64_t for any integer or bool.
template <typename T>
REVENANT_DEVICE T load(const Array& array, int64_t index) {
  if constexpr (kIsFloat<T>) {
    return read<T>(array.data, index);
  } else {
    switch (array.dtype) {
      case DType::kInt64:
        return read<int64_t>(array.data, index);
      case DType::kInt32:
        return read<int32_t>(array.data, index);
      case DType::kInt16:
        return read<int16_t>(array.data, index);
      case DType::kInt8:
        return read<int8_t>(array.data, index);
      case DType::kBool:
        return read<uint8_t>(array.data, index) != 0 ? 1 : 0;
      default:
        return read<uint8_t>(array.data, index);
    }
  }
}

template <typename T>
REVENANT_DEVICE T load_or(const Array& array, int64_t index, T absent) {
  return array.data != nullptr ? load<T>(array, index) : absent;
}

// Calls visit with an unsigned integer as wide as the array's elements.
template <typename Visit>
REVENANT_DEVICE void with_width(const Array& array, const Visit& visit) {
  switch (array.element_size) {
    case 8:
      return visit(uint64_t{});
    case 4:
      return visit(uint32_t{});
    case 2:
      return visit(uint16_t{});
    default:
      return visit(uint8_t{});
  }
}

// Stores the low bits of `bits`.
REVENANT_DEVICE void store_bits(const Array& array, int64_t index, uint64_t bits) {
  with_width(array, [&]<typename T>(T) { write(array.data, index, static_cast<T>(bits)); });
}

template <typename T>
REVENANT_DEVICE void store(const Array& array, int64_t index, T value) {
  if constexpr (kIsFloat<T>) {
    write(array.data, index, value);
  } else {
    store_bits(array, index,
               array.dtype == DType::kBool ? uint64_t{value != 0} : static_cast<uint64_t>(value));
  }
}

// Copies an element of any dtype, bit for bit.
REVENANT_DEVICE void move(const Array& out, int64_t to, const Array& x, int64_t from) {
  with_width(out, [&]<typename T>(T) { write(out.data, to, read<T>(x.data, from)); });
}

// Calls visit with a float or a double.
template <typename Visit>
REVENANT_DEVICE void with_float(DType dtype, const Visit& visit) {
  if (dtype == DType::kFloat32) return visit(float{});
  visit(double{});
}

// Calls visit with the type that the array's elements are computed in.
template <typename Visit>
REVENANT_DEVICE void with_number(const Array& array, const Visit& visit) {
  if (array.is_floating) return with_float(array.dtype, visit);
  visit(int64_t{});
}

template <typename T>
REVENANT_DEVICE bool is_nan(T value) {
  if constexpr (kIsFloat<T>) {
    return std::isnan(value);
  } else {
    return false;
  }
}

// The type in which arithmetic on T wraps around instead of overflowing.
template <typename T>
using Wrapping = std::conditional_t<kIsFloat<T>, T, uint64_t>;

template <typename T>
REVENANT_DEVICE T plus(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b));
}

template <typename T>
REVENANT_DEVICE T minus(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) - Wrapping<T>(b));
}

template <typename T>
REVENANT_DEVICE T times(T a, T b) {
  return static_cast<T>(Wrapping<T>(a) * Wrapping<T>(b));
}

// a > b, where NaN counts as above every number.
template <typename T>
REVENANT_DEVICE bool is_above(T a, T b) {
  return a > b || (is_nan(a) && !is_nan(b));
}

// NaN if either is.
template <typename T>
REVENANT_DEVICE T larger(T a, T b) {
  return is_above(b, a) ? b : a;
}

// NaN if either is.
template <typename T>
REVENANT_DEVICE T smaller(T a, T b) {
  return is_above(-b, -a) ? b : a;
}

REVENANT_DEVICE int64_t smaller(int64_t a, int64_t b) { return b < a ? b : a; }

// The highest value that the array can hold.
template <typename T>
REVENANT_DEVICE T highest(const Array& array) {
  if constexpr (kIsFloat<T>) {
    return static_cast<T>(INFINITY);
  } else {
    if (array.dtype == DType::kBool) return 1;
    const int value_bits = 8 * array.element_size - (array.is_signed ? 1 : 0);
    return INT64_MAX >> (63 - value_bits);
  }
}

// The lowest value that the array can hold.
template <typename T>
REVENANT_DEVICE T lowest(const Array& array) {
  return array.is_signed ? -highest<T>(array) - 1 : 0;
}

// A float as an element of the integer array `out`: truncated and saturated, with NaN as 0.
REVENANT_DEVICE int64_t saturate(double value, const Array& out) {
  if (out.dtype == DType::kBool) return value != 0 ? 1 : 0;
  if (is_nan(value)) return 0;
  if (value >= static_cast<double>(highest<int64_t>(out))) return highest<int64_t>(out);
  if (value <= static_cast<double>(lowest<int64_t>(out))) return lowest<int64_t>(out);
  return static_cast<int64_t>(value);
}

template <typename T>
REVENANT_DEVICE T sigmoid(T x) {
  return 1 / (1 + std::exp(-x));
}

template <typename T>
REVENANT_DEVICE T softplus(T x) {
  return larger<T>(x, 0) + std::log1p(std::exp(-std::fabs(x)));
}

template <typename T>
REVENANT_DEVICE T clamp(T x, T low, T high) {
  return smaller(larger(x, low), high);
}

}  // namespace revenant::cuda::kernels
