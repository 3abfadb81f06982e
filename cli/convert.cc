#include <algorithm>
#include <filesystem>

#include "revenant/cli/commands.h"
#include "revenant/cli/feed.h"
#include "revenant/cli/input_file.h"
#include "revenant/cli/model_file.h"
#include "revenant/cli/terminal.h"
#include "revenant/export/load_model.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tensor/functions.h"
#include "revenant/weights/any_format.h"
#include "revenant/weights/json_tensors.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

// A number or nested lists, as the input's dtype. One number fills an input of fixed size.
Tensor parse_value(const std::string& value, const TensorInfo& input) {
  Json json;
  try {
    json = Json::parse(value);
  } catch (const Error&) {
    refuse("expected a number, a JSON list, or a tensor file that exists");
  }
  const Tensor parsed = tensor_from_json(json);
  Tensor converted = convert_input(parsed, input.dtype);
  if (parsed.dim() > 0 || !input.sizes || std::ranges::any_of(*input.sizes, &Dim::is_symbolic))
    return converted;
  return expand(converted, *input.sizes);
}

Program with_fixed(const Program& program, const std::string& name, const std::string& value) {
  try {
    const TensorInfo input =
        program.inputs()[graph::index_of(graph_of(program).inputs, "input", name)];
    std::error_code ignored;
    if (!std::filesystem::exists(value, ignored))
      return program.with_fixed_input(name, parse_value(value, input));
    const InputsFile given(value);
    const NamedTensors& tensors = given.file().tensors();
    return program.with_fixed_input(
        name, given.read(tensors.size() == 1 ? tensors[0].first : name, input.dtype));
  } catch (const Error& error) {
    rethrow_in(printable(text("--fix ", name, '=', value)), error);
  }
}

void convert_model(const ConvertCommand& command) {
  Program program = load_model(command.source);
  if (!command.weights.empty()) {
    const NamedTensors weights = load_tensors(command.weights);
    program = in_file(command.weights, [&] { return program.with_weights(weights); });
  }
  for (const auto& [name, value] : command.fixed) program = with_fixed(program, name, value);
  if (!command.sizes.empty()) program = program.with_sizes(command.sizes);
  program = with_states(program, command.states, command.growths);
  for (const auto& [key, value] : command.metadata) program = program.with_metadata(key, value);
  if (command.streaming) {
    const InputAxis& along = *command.streaming;
    program = in_file(command.source, [&] {
      return streaming(program, along.input, along.axis, {.warm_up = command.warm_up});
    });
  }
  if (names_model(command.destination)) {
    save_model(program, command.destination);
  } else if (is_tensor_extension(command.destination)) {
    save_tensors(program.state_dict(), command.destination, program.metadata());
  } else {
    refuse(printable(command.destination),
           ": a model converts to .rvn or .onnx, and its weights to .safetensors or .npz, but the "
           "extension is ",
           quote(extension_of(command.destination)));
  }
}

void convert_tensors(const ConvertCommand& command) {
  const TensorFile file(command.source);
  if (names_model(command.destination)) {
    refuse(printable(command.source),
           " holds tensors, not a model. `revenant export` makes a model of recurrent weights.");
  }
  if (!command.weights.empty() || !command.fixed.empty() || !command.states.empty() ||
      !command.growths.empty() || !command.sizes.empty() || !command.metadata.empty() ||
      command.streaming) {
    refuse(printable(command.source),
           " holds tensors, but --weights, --fix, --state, --shape, --metadata and --streaming are "
           "for models");
  }
  try {
    Progress progress("converting");
    file.convert(command.destination,
                 {.skip_unusable = command.skip_unusable,
                  .progress = [&](int64_t done, int64_t total) { progress.update(done, total); }});
  } catch (const Error& error) {
    if (command.skip_unusable || file.unusable().empty()) throw;
    fail(error.kind(), error.what(), " Or convert the rest with --skip-unusable.");
  }
  for (const auto& [name, reason] : file.unusable())
    note(text("left out ", quote(name), ", which ", reason));
  for (const std::string& object : file.passed_over())
    note("left out the tensors inside the Python object " + object);
  if (file.tensors().empty()) note(printable(command.source) + " holds no tensors");
}

}  // namespace

void execute(const ConvertCommand& command) {
  if (is_model(command.source)) {
    convert_model(command);
  } else {
    convert_tensors(command);
  }
}

}  // namespace revenant::cli
