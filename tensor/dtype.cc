#include "revenant/tensor/dtype.h"

#include <algorithm>

#include "revenant/tensor/attributes.h"

namespace revenant {

EnumNames enum_names(DType /*dtype*/) {
  static constexpr auto kNames = [] {
    std::array<EnumName, internal::kDTypes.size()> names;
    std::ranges::transform(internal::kDTypes, names.begin(), [](const internal::DTypeInfo& info) {
      return EnumName{info.dtype, info.name};
    });
    return names;
  }();
  return kNames;
}

std::string to_string(DType dtype) { return std::string(name_of(dtype)); }

std::optional<DType> parse_dtype(std::string_view name) {
  const std::optional<EnumValue> found = value_named(enum_names(DType{}), name);
  return found ? std::optional(found->as<DType>()) : std::nullopt;
}

}  // namespace revenant
