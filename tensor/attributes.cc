#include "revenant/tensor/attributes.h"

#include "revenant/base/text.h"

namespace revenant {

EnumValue FieldVisitor::visit_enum(std::string_view name, EnumValue value, EnumNames names) {
  std::string word(name_in(names, value));
  (*this)(name, word);
  return parse_enum(name, word, names);
}

EnumValue FieldVisitor::parse_enum(std::string_view name, std::string_view word, EnumNames names) {
  if (const std::optional<EnumValue> value = value_named(names, word)) return *value;
  fail(ErrorKind::kFormat, name, " is ", quote(word), ", but must be one of ", names);
}

std::string to_string(const AttributeValue& value) {
  return std::visit([](const auto& alternative) { return text(alternative); }, value);
}

}  // namespace revenant
