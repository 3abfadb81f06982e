#include "revenant/tensor/enum_names.h"

#include "revenant/base/text.h"

namespace revenant {

std::string to_string(const EnumName& entry) { return std::string(entry.name); }

std::string_view name_in(EnumNames names, EnumValue value) {
  for (const EnumName& entry : names) {
    if (entry.value == value) return entry.name;
  }
  refuse("expected one of ", names, ", but got a value that has no name");
}

std::optional<EnumValue> value_named(EnumNames names, std::string_view name) {
  for (const EnumName& entry : names) {
    if (entry.name == name) return entry.value;
  }
  return std::nullopt;
}

}  // namespace revenant
