#include "revenant/tensor/dtype.h"

#include <algorithm>
#include <array>

#include "revenant/tensor/attributes.h"

namespace revenant {

EnumNames enum_names(DType /*dtype*/) {
  static constexpr std::array<std::string_view, 10> kNames = {
      "float32", "float64",  "int64", "int32", "bool",
      "float16", "bfloat16", "int16", "int8",  "uint8"};
  return kNames;
}

std::string to_string(DType dtype) { return std::string(name_of(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const EnumNames names = enum_names(DType{});
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<DType>(found - names.begin());
}

}  // namespace revenant
