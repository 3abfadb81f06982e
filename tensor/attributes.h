// An op's fields as named values, from which ops are printed, saved and loaded. Internal.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "revenant/tensor/meta.h"

namespace revenant {

// Dtypes and enums go by name.
using AttributeValue = std::variant<bool, int64_t, double, std::string, Ints, std::vector<double>,
                                    std::vector<std::string>, Shape>;

struct Attribute {
  std::string name;
  AttributeValue value;
};
using Attributes = std::vector<Attribute>;

// Receives each field of an op, and may read or replace it. An enum needs an overload of
// enum_names(), giving its names in order.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;

  template <typename T>
  void operator()(std::string_view name, T& field) {
    if constexpr (std::is_enum_v<T>) {
      field = static_cast<T>(visit_enum(name, static_cast<size_t>(field), enum_names(field)));
    } else {
      AttributeValue value(std::in_place_type<T>, field);
      visit(name, value);
      field = std::get<T>(std::move(value));
    }
  }

  template <typename Enum>
    requires std::is_enum_v<Enum>
  void operator()(std::string_view name, std::vector<Enum>& field) {
    std::vector<std::string> words;
    words.reserve(field.size());
    for (const Enum item : field) words.emplace_back(enum_names(item)[static_cast<size_t>(item)]);
    (*this)(name, words);
    field.clear();
    for (const std::string& word : words) {
      field.push_back(static_cast<Enum>(index_of(name, word, enum_names(Enum{}))));
    }
  }

 protected:
  // Must leave `value` holding the same alternative.
  virtual void visit(std::string_view name, AttributeValue& value) = 0;

 private:
  size_t visit_enum(std::string_view name, size_t index, std::span<const std::string_view> names);
  static size_t index_of(std::string_view name, std::string_view word,
                         std::span<const std::string_view> names);
};

using EnumNames = std::span<const std::string_view>;
EnumNames enum_names(DType);

// The name of an enum's value.
template <typename Enum>
std::string_view name_of(Enum value) {
  return enum_names(value)[static_cast<size_t>(value)];
}

std::string to_string(const AttributeValue& value);

}  // namespace revenant
