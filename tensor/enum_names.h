// Tables that pair an enum's values with their names, for files and messages. Internal.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>

namespace revenant {

template <typename T>
concept ByteEnum = std::is_enum_v<T> && std::same_as<std::underlying_type_t<T>, uint8_t>;

// A value of any enum. It forgets the type, so that all enums share one copy of the lookups below.
class EnumValue {
 public:
  constexpr EnumValue() = default;
  template <ByteEnum Enum>
  constexpr EnumValue(Enum value) : number_(static_cast<uint8_t>(value)) {}

  // The value again. `Enum` must be the type that it came from.
  template <ByteEnum Enum>
  constexpr Enum as() const {
    return static_cast<Enum>(number_);
  }
  bool operator==(const EnumValue&) const = default;

 private:
  uint8_t number_ = 0;
};

struct EnumName {
  EnumValue value;
  std::string_view name;
};
// One entry for each value of one enum, in any order.
using EnumNames = std::span<const EnumName>;

// The name alone, so that a message shows a table as the list of its names.
std::string to_string(const EnumName& entry);

// Throws if `names` lacks the value.
std::string_view name_in(EnumNames names, EnumValue value);

// The value that is called `name`, if any is.
std::optional<EnumValue> value_named(EnumNames names, std::string_view name);

// The name in Revenant's own files and messages. The enum needs an overload of enum_names().
template <ByteEnum Enum>
std::string_view name_of(Enum value) {
  return name_in(enum_names(value), value);
}

}  // namespace revenant
