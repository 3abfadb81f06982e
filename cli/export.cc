#include <algorithm>
#include <set>

#include "revenant/base/file_io.h"
#include "revenant/cli/commands.h"
#include "revenant/cli/model_file.h"
#include "revenant/cli/recurrent_modules.h"
#include "revenant/cli/terminal.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/recurrent.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::cli {
namespace {

using Cell = RecurrentModule::Cell;

[[noreturn]] void refuse_for_lack_of_module(const TensorFile& file) {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : file.tensors()) names.push_back(name);
  refuse("it holds no RNN, GRU or LSTM: no name ends like weight_ih_l0.",
         names.empty() ? "" : text(" It has ", quote_all(names, 6), "."),
         file.unusable().empty()
             ? ""
             : text(" ", quote(file.unusable()[0].first), " ", file.unusable()[0].second),
         " Other models are written in C++; see docs/weights.md.");
}

std::string list_modules(const std::vector<RecurrentWeights>& modules) {
  std::string list;
  for (const RecurrentWeights& weights : modules) {
    list += text("\n  --prefix ", quote(weights.prefix));
    try {
      list += "  " + to_string(recognise(weights));
    } catch (const Error&) {
      list += "  (incomplete or misshapen)";
    }
  }
  return list;
}

// With stand-ins for the unusable ones, which would otherwise pass for parameters that a module
// lacks.
NamedTensors all_tensors(const TensorFile& file) {
  NamedTensors all = file.tensors();
  for (const auto& [name, reason] : file.unusable())
    all.emplace_back(name, Tensor(Storage::fake(0), kFloat32, {0}));
  return all;
}

RecurrentWeights choose_module(const TensorFile& file, const std::optional<std::string>& prefix) {
  const std::vector<RecurrentWeights> modules = find_recurrent_weights(all_tensors(file));
  if (modules.empty()) refuse_for_lack_of_module(file);
  if (!prefix) {
    if (modules.size() == 1) return modules[0];
    refuse("it holds ", modules.size(), " recurrent modules. Choose one:", list_modules(modules));
  }
  for (const std::string& spelling : {*prefix, *prefix + '.'}) {
    const auto found = std::ranges::find(modules, spelling, &RecurrentWeights::prefix);
    if (found != modules.end()) return *found;
  }
  std::vector<std::string> prefixes;
  prefixes.reserve(modules.size());
  for (const RecurrentWeights& weights : modules) prefixes.push_back(weights.prefix);
  refuse("no recurrent module has the prefix ", quote(*prefix), ".",
         did_you_mean(*prefix, prefixes), " It holds:", list_modules(modules));
}

std::set<std::string> stored_names(const RecurrentWeights& weights) {
  std::set<std::string> names;
  for (const auto& [parameter, pieces] : weights.parameters) {
    for (const Piece& piece : pieces) names.insert(piece.stored_name);
  }
  return names;
}

void check_usable(const TensorFile& file, const RecurrentWeights& weights) {
  const std::set<std::string> used = stored_names(weights);
  for (const auto& [name, reason] : file.unusable()) {
    if (used.contains(name)) refuse(quote(name), " ", reason);
  }
}

NamedTensors read_parameters(const TensorFile& file, RecurrentWeights weights) {
  NamedTensors fakes;
  for (const auto& [parameter, pieces] : weights.parameters) {
    for (const Piece& piece : pieces) fakes.emplace_back(piece.stored_name, piece.tensor);
  }
  const NamedTensors values = file.read(fakes);  // Together, to keep what they share.
  auto next = values.begin();
  for (auto& [parameter, pieces] : weights.parameters) {
    for (Piece& piece : pieces) piece.tensor = (next++)->second;
  }
  return weights.joined();
}

std::vector<Input> inputs_of(const RecurrentModule& module, const ExportCommand& command,
                             Device device) {
  const Dim batch("batch");
  const Dim time("time");
  const int64_t passes = module.num_layers * (module.bidirectional ? 2 : 1);
  std::vector<Input> inputs;
  const auto add = [&](const std::string& name, const Shape& sizes) {
    inputs.emplace_back(name, sizes, module.dtype, device);
  };
  add("input", command.batch_first ? Shape{batch, time, module.input_size}
                                   : Shape{time, batch, module.input_size});
  add("h0", {passes, batch, module.proj_size > 0 ? module.proj_size : module.hidden_size});
  if (module.cell == Cell::kLstm) add("c0", {passes, batch, module.hidden_size});
  if (command.lengths) inputs.emplace_back("lengths", Shape{batch}, kInt64, kCpu);
  return inputs;
}

template <typename Layer>
Program trace_layer(const RecurrentModule& module, const ExportCommand& command) {
  const FakeMode fake;
  const Device device = parse_device(command.device);
  Layer layer(module.input_size, module.hidden_size,
              {.num_layers = module.num_layers,
               .nonlinearity = command.nonlinearity == "relu" ? nn::Nonlinearity::kRelu
                                                              : nn::Nonlinearity::kTanh,
               .bias = module.bias,
               .batch_first = command.batch_first,
               .bidirectional = module.bidirectional,
               .proj_size = module.proj_size});
  layer.to(module.dtype).to(device);
  return trace(layer, inputs_of(module, command, device));
}

Program trace_module(const RecurrentModule& module, const ExportCommand& command) {
  if (module.cell == Cell::kRnn) return trace_layer<nn::RNN>(module, command);
  if (command.nonlinearity == "relu")
    refuse("--nonlinearity is for a plain RNN, but the module is ", to_string(module));
  return module.cell == Cell::kGru ? trace_layer<nn::GRU>(module, command)
                                   : trace_layer<nn::LSTM>(module, command);
}

void note_left_out(const TensorFile& file, const RecurrentWeights& weights) {
  const std::set<std::string> used = stored_names(weights);
  std::vector<std::string> left;
  for (const auto& [name, tensor] : all_tensors(file)) {
    if (!used.contains(name)) left.push_back(name);
  }
  if (left.empty()) return;
  note(text("left out ", count_of(std::ssize(left), "tensor"), ": ", quote_all(left, 30),
            ". To run the whole model, write it in C++; see docs/weights.md."));
}

}  // namespace

void execute(const ExportCommand& command) {
  if (is_model(command.checkpoint)) {
    refuse(printable(command.checkpoint),
           " is a model already. `revenant convert` writes it in another format.");
  }
  const TensorFile file(command.checkpoint);
  RecurrentWeights weights;
  RecurrentModule module;
  const Program traced = in_file(command.checkpoint, [&] {
    weights = choose_module(file, command.prefix);
    check_usable(file, weights);
    module = recognise(weights);
    return trace_module(module, command);
  });

  NamedTensors values = read_parameters(file, weights);
  for (auto& [name, tensor] : values) {
    if (module.is_cell) name += "_l0";
    tensor = tensor.contiguous();
  }
  Program program = traced.with_weights(values);
  for (const auto& [key, value] : command.metadata) program = program.with_metadata(key, value);
  save_model(program, command.destination);

  note(text("exported ", to_string(module), ", whose input is ", *program.inputs()[0].sizes));
  if (module.cell == Cell::kRnn && command.nonlinearity.empty()) {
    note(
        "weights do not tell an RNN's activation, so it is tanh. The other is --nonlinearity "
        "relu.");
  }
  for (const auto& [parameter, pieces] : weights.parameters) {
    if (pieces.size() > 1)
      note(text("computed ", quote(weights.prefix + parameter),
                ", which is pruned or weight-normed"));
  }
  note_left_out(file, weights);
}

}  // namespace revenant::cli
