// Files leave defaults out, so changing one changes what old files mean. docs/format.md pins them.
#include <map>
#include <sstream>

#include "revenant/export/rvn/format.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::test {
namespace {

std::vector<std::string> split(const std::string& line, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream(line);
  for (std::string part; std::getline(stream, part, separator);) {
    part.erase(0, part.find_first_not_of(' '));
    parts.push_back(part.erase(part.find_last_not_of(' ') + 1));
  }
  return parts;
}

// The cells of the table of ops: name, operands, attributes, meaning.
std::map<std::string, std::vector<std::string>> documented_ops() {
  const std::string page = read_file("docs/format.md");
  std::map<std::string, std::vector<std::string>> rows;
  for (const std::string& line : split(page.substr(page.find("## Ops")), '\n')) {
    if (!line.starts_with("| `")) continue;
    std::vector<std::string> cells = split(line.substr(1), '|');
    rows[cells[0].substr(1, cells[0].size() - 2)] = cells;
  }
  return rows;
}

// Lists the defaults, and gives the field called `spoiled` a value that no enum has.
class Defaults : public FieldVisitor {
 public:
  std::string listed;
  std::vector<std::string> names;
  std::string spoiled;

 private:
  void visit(std::string_view name, AttributeValue& value) override {
    listed += text(listed.empty() ? "`" : ", `", name, '=', value, '`');
    names.emplace_back(name);
    if (name != spoiled) return;
    if (auto* word = std::get_if<std::string>(&value)) *word = "?";
    if (auto* words = std::get_if<std::vector<std::string>>(&value)) *words = {"?"};
  }
};

// The refusal of a wrong value lists the right ones.
std::vector<std::string> enum_values(const OpType& type, const std::string& field) {
  Defaults spoiler;
  spoiler.spoiled = field;
  const std::string message = error_of([&] { return Op(type, spoiler); });
  const size_t list = message.find('[');
  if (list == std::string::npos || field == "dtype") return {};
  return split(message.substr(list + 1, message.size() - list - 2), ',');
}

void expect_operands(const Signature& signature, const std::string& cell) {
  size_t required = 0;
  const std::vector<std::string> operands = split(cell, ',');
  while (required < operands.size() && operands[required].find('?') == std::string::npos)
    ++required;
  EXPECT_EQ(required, signature.required);
  EXPECT_EQ(cell.find("...") == std::string::npos ? operands.size() : Signature::kAny,
            signature.most);
}

TEST(FormatPage, ListsEveryOpAsTheCodeHasIt) {
  const auto rows = documented_ops();
  std::vector<const OpType*> types{rvn::op_type("if"), rvn::op_type("loop"), rvn::op_type("scan")};
  std::ranges::copy_if(ops::all_types(), std::back_inserter(types),
                       [](const OpType* type) { return rvn::op_type(type->name) != nullptr; });
  EXPECT_EQ(rows.size(), types.size());
  for (const OpType* type : types) {
    SCOPED_TRACE(type->name);
    const auto row = rows.find(std::string(type->name));
    ASSERT_NE(row, rows.end());
    expect_operands(type->signature, row->second[1]);
    Defaults defaults;
    const Op op(*type, defaults);
    EXPECT_EQ(row->second[2], defaults.listed);
    for (const std::string& field : defaults.names) {
      for (const std::string& value : enum_values(*type, field))
        EXPECT_THAT(row->second[3], says("`" + value + "`"));
    }
  }
}

}  // namespace
}  // namespace revenant::test
