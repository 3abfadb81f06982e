#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace revenant {

// Element types. float16, bfloat16, int16 and int8 can be stored, moved and cast, but not computed
// on.
enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kInt64,
  kInt32,
  kBool,
  kFloat16,
  kBFloat16,
  kInt16,
  kInt8,
  kUInt8,
};
using enum DType;

// Bytes per element.
constexpr size_t element_size(DType dtype) {
  if (dtype == kFloat64 || dtype == kInt64) return 8;
  if (dtype == kFloat32 || dtype == kInt32) return 4;
  return dtype == kFloat16 || dtype == kBFloat16 || dtype == kInt16 ? 2 : 1;
}

// Whether the elements are floating-point numbers.
constexpr bool is_floating_point(DType dtype) {
  return dtype == kFloat32 || dtype == kFloat64 || dtype == kFloat16 || dtype == kBFloat16;
}

// The dtype whose elements are the C++ type T.
template <typename T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFloat64;
  } else if constexpr (std::is_same_v<T, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return kUInt8;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T>, "no dtype has this element type");
    if (sizeof(T) > 2) return sizeof(T) == 8 ? kInt64 : kInt32;
    return sizeof(T) == 2 ? kInt16 : kInt8;
  }
}

// PyTorch's name, such as "float32".
std::string to_string(DType dtype);

// The inverse of to_string; nothing for any other name.
std::optional<DType> parse_dtype(std::string_view name);

}  // namespace revenant
