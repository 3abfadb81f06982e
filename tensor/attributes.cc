#include "revenant/tensor/attributes.h"

#include <algorithm>

#include "revenant/base/text.h"

namespace revenant {

size_t FieldVisitor::visit_enum(std::string_view name, size_t index, EnumNames names) {
  std::string word(names[index]);
  (*this)(name, word);
  return index_of(name, word, names);
}

size_t FieldVisitor::index_of(std::string_view name, std::string_view word, EnumNames names) {
  const auto found = std::ranges::find(names, word);
  if (found == names.end()) {
    fail(ErrorKind::kFormat, name, " is ", quote(word), ", but must be one of ", names);
  }
  return static_cast<size_t>(found - names.begin());
}

std::string to_string(const AttributeValue& value) {
  return std::visit([](const auto& alternative) { return text(alternative); }, value);
}

}  // namespace revenant
