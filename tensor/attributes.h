// An op's fields as named values, from which ops are printed, saved and loaded. Internal.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "revenant/tensor/enum_names.h"
#include "revenant/tensor/meta.h"

namespace revenant {

// A dtype or another enum is held as its name.
using AttributeValue = std::variant<bool, int64_t, double, std::string, Ints, std::vector<double>,
                                    std::vector<std::string>, Shape>;

struct Attribute {
  std::string name;
  AttributeValue value;
};
using Attributes = std::vector<Attribute>;

EnumNames enum_names(DType);

// Receives each field of an op, and may read or replace it. An enum needs an overload of
// enum_names().
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;

  template <typename T>
  void operator()(std::string_view name, T& field) {
    if constexpr (std::is_enum_v<T>) {
      field = visit_enum(name, field, enum_names(field)).template as<T>();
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
    for (const Enum item : field) words.emplace_back(name_of(item));
    (*this)(name, words);
    field.clear();
    for (const std::string& word : words) {
      field.push_back(parse_enum(name, word, enum_names(Enum{})).template as<Enum>());
    }
  }

 protected:
  // Must leave `value` holding the same alternative.
  virtual void visit(std::string_view name, AttributeValue& value) = 0;

 private:
  EnumValue visit_enum(std::string_view name, EnumValue value, EnumNames names);
  // Throws unless `word`, which was given for the field `name`, is one of `names`.
  static EnumValue parse_enum(std::string_view name, std::string_view word, EnumNames names);
};

std::string to_string(const AttributeValue& value);

}  // namespace revenant
