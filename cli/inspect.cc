#include "revenant/cli/inspect.h"

#include <iostream>

#include "revenant/base/text.h"
#include "revenant/cli/model_file.h"
#include "revenant/cli/terminal.h"

namespace revenant::cli {

Json shape_json(const Shape& sizes) {
  return Json::array_of(sizes, [](const Dim& size) {
    return size.is_symbolic() ? Json(to_string(size)) : Json(size.value());
  });
}

void print_metadata(const std::map<std::string, std::string>& metadata) {
  constexpr size_t kLongest = 200;
  if (metadata.empty()) return;
  Table table({"metadata", "value"});
  for (const auto& [key, value] : metadata) {
    table.add({key, value.size() > kLongest ? value.substr(0, kLongest) + "..." : value});
  }
  std::cout << '\n';
  table.print();
}

void execute(const InspectCommand& command) {
  if (is_model(command.file)) {
    inspect_model(command);
    return;
  }
  if (command.graph || command.dot || command.plan || !command.feed.sizes.empty() ||
      !command.feed.states.empty()) {
    refuse(printable(command.file),
           " is not a model, so --shape, --state, --graph, --dot and --plan do not apply");
  }
  inspect_tensors(command);
}

}  // namespace revenant::cli
