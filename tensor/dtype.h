#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace revenant {

// Element types. Arithmetic on float16 and bfloat16 is done in float32, and on int16 and int8 in
// int32. Each op converts its results back.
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

namespace internal {

enum class DTypeCategory : uint8_t { kBoolean, kInteger, kFloating };

// What a dtype is, and what can be done with it.
struct DTypeInfo {
  DType dtype;
  std::string_view name;
  uint8_t size;  // In bytes.
  DTypeCategory category;
  bool is_signed;
  uint8_t exponent_bits;  // They follow the sign bit. Zero unless it is floating.
  // What arithmetic on it is done in. Each backend also says which dtypes it has kernels for.
  DType computed_as;
  bool is_index;  // Whether it can hold indices, sizes and lengths.
};

// clang-format off
inline constexpr std::array<DTypeInfo, 10> kDTypes = {{
    // dtype    name        size  category                  signed  exponent  computed    index
    {kFloat32,  "float32",  4,    DTypeCategory::kFloating, true,   8,        kFloat32,   false},
    {kFloat64,  "float64",  8,    DTypeCategory::kFloating, true,   11,       kFloat64,   false},
    {kInt64,    "int64",    8,    DTypeCategory::kInteger,  true,   0,        kInt64,     true},
    {kInt32,    "int32",    4,    DTypeCategory::kInteger,  true,   0,        kInt32,     true},
    {kBool,     "bool",     1,    DTypeCategory::kBoolean,  false,  0,        kBool,      false},
    {kFloat16,  "float16",  2,    DTypeCategory::kFloating, true,   5,        kFloat32,   false},
    {kBFloat16, "bfloat16", 2,    DTypeCategory::kFloating, true,   8,        kFloat32,   false},
    {kInt16,    "int16",    2,    DTypeCategory::kInteger,  true,   0,        kInt32,     false},
    {kInt8,     "int8",     1,    DTypeCategory::kInteger,  true,   0,        kInt32,     false},
    {kUInt8,    "uint8",    1,    DTypeCategory::kInteger,  false,  0,        kUInt8,     false},
}};
// clang-format on

// The row of kDTypes that each dtype has. It spares every lookup a search, whatever the rows'
// order.
inline constexpr auto kDTypeRows = [] {
  std::array<uint8_t, kDTypes.size()> rows{};
  for (size_t row = 0; row < kDTypes.size(); ++row)
    rows[static_cast<size_t>(kDTypes[row].dtype)] = static_cast<uint8_t>(row);
  return rows;
}();

constexpr const DTypeInfo& info_of(DType dtype) {
  return kDTypes[kDTypeRows[static_cast<size_t>(dtype)]];
}

// Whether arithmetic on it is done in a wider dtype.
constexpr bool is_narrow(DType dtype) { return info_of(dtype).computed_as != dtype; }

}  // namespace internal

// Bytes per element.
constexpr size_t element_size(DType dtype) { return internal::info_of(dtype).size; }

// Whether the elements are floating-point numbers.
constexpr bool is_floating_point(DType dtype) {
  return internal::info_of(dtype).category == internal::DTypeCategory::kFloating;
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
