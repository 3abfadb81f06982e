// The build step of revenant_model: checks a model, writes it as .rvn, and writes the code that
// links the parts of the engine that it needs.
// Usage: embed_model SOURCE RVN CODE [state OUTPUT INPUT | fix INPUT NUMBER]...
#include <charconv>
#include <iostream>
#include <span>

#include "revenant/base/file_io.h"
#include "revenant/export/load_model.h"
#include "revenant/export/rvn.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/parts.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant {
namespace {

template <typename Number>
Tensor parse(std::string_view input, std::string_view spelled, DType dtype) {
  Number number = 0;
  const auto [end, error] =
      std::from_chars(spelled.data(), spelled.data() + spelled.size(), number);
  if (error != std::errc() || end != spelled.data() + spelled.size())
    refuse("input ", quote(input), " is ", dtype, ", so it cannot be fixed to ", quote(spelled));
  return full({1}, number, dtype);
}

Program with_fixed_number(const Program& program, std::string_view input,
                          std::string_view spelled) {
  const std::vector<TensorInfo> inputs = program.inputs();
  const DType dtype = inputs[graph::index_of(inputs, "input", input)].dtype;
  return program.with_fixed_input(input, is_floating_point(dtype)
                                             ? parse<double>(input, spelled, dtype)
                                             : parse<int64_t>(input, spelled, dtype));
}

// Defines link_parts().
std::string linking_code(const Program& program) {
  std::string declarations;
  std::string calls;
  for (const parts::Part* part : parts::needed_by(graph_of(program))) {
    declarations += text("void ", part->function, "();\n");
    calls += text("  revenant::parts::", part->function, "();\n");
  }
  return text("namespace revenant::parts {\n", declarations, "}\n\nstatic void link_parts() {\n",
              calls, "}\n");
}

void embed(const char* source, const char* rvn, const char* code, std::span<char*> edits) {
  Program program = load_model(source);
  if (const std::vector<std::string> missing = program.missing_weights(); !missing.empty()) {
    refuse(source, ": the model has no values for the weights ", quote_all(missing));
  }
  for (; !edits.empty(); edits = edits.subspan(3)) {
    program = std::string_view(edits[0]) == "state"
                  ? program.with_state(edits[1], edits[2])
                  : with_fixed_number(program, edits[1], edits[2]);
  }
  program = program.to(kCpu);
  save(program, rvn);
  AtomicFile file(code);
  file.write(linking_code(program));
  file.commit();
}

}  // namespace
}  // namespace revenant

int main(int argc, char** argv) try {
  if (argc < 4 || argc % 3 != 1) {
    std::cerr << "usage: embed_model SOURCE RVN CODE [state OUTPUT INPUT | fix INPUT NUMBER]...\n";
    return 2;
  }
  revenant::embed(argv[1], argv[2], argv[3], {argv + 4, argv + argc});
} catch (const revenant::Error& error) {
  std::cerr << "revenant_model: " << error.what() << '\n';
  return 1;
}
