#include "revenant/export/compile.h"

#include <algorithm>
#include <list>
#include <set>

#include "revenant/base/text.h"
#include "revenant/export/trace.h"
#include "revenant/graph/program_access.h"
#include "revenant/nn/module_access.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/state_match.h"

namespace revenant {
namespace {

// What a trace took one of the module's tensors to be.
struct SlotKey {
  std::string path;
  std::optional<Device> device = {};  // Nothing if the tensor is undefined.
  SamenessKey view = {};

  bool operator==(const SlotKey&) const = default;
};

constexpr size_t kMostReasons = 100;

// For each tensor, the first that is the same one.
std::vector<size_t> first_sames(const Tensors& tensors) {
  std::vector<size_t> firsts;
  for (const Tensor& tensor : tensors) {
    const auto first =
        std::ranges::find_if(tensors, [&](const Tensor& other) { return other.is_same(tensor); });
    firsts.push_back(static_cast<size_t>(first - tensors.begin()));
  }
  return firsts;
}

Tensors distinct(const Tensors& tensors, const std::vector<size_t>& firsts) {
  Tensors kept;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (firsts[i] == i) kept.push_back(tensors[i]);
  }
  return kept;
}

// One program, and what must still be so for it to stand for the module.
struct Entry {
  Program program;
  Interpreter interpreter;
  std::vector<size_t> first_sames;
  std::vector<Shape> example_sizes;
  std::vector<SlotKey> slot_keys = {};
  std::set<std::string> replaced_buffers = {};  // The other states are updated in place.

  bool is_state(const std::string& path) const {
    return std::ranges::find(graph_of(program).states, path, &graph::State::name) !=
           graph_of(program).states.end();
  }

  // A state is read anew by each call, so only its layout matters.
  SlotKey key(const nn::Slot& slot) const {
    const Tensor& tensor = *slot.tensor;
    if (!tensor.defined()) return {slot.path};
    return {slot.path, tensor.device(),
            is_state(slot.path)
                ? SamenessKey{.dtype = tensor.dtype(), .sizes = to_ints(tensor.sizes())}
                : sameness_key(tensor)};
  }
};

}  // namespace

struct Compiled::Body {
  nn::Module& module;
  internal::Forward forward;
  CompileOptions options;
  std::list<Entry> entries = {};
  std::set<std::pair<size_t, size_t>> dynamic_axes = {};  // Input and axis.
  std::vector<std::string> reasons = {};

  std::string name(size_t input) const {
    return input < options.input_names.size() ? options.input_names[input] : text("input", input);
  }

  // Why the entry does not fit this call, or "" if it does.
  std::string misfit(const Entry& entry, const Tensors& inputs,
                     const std::vector<nn::Slot>& slots) const {
    if (slots.size() != entry.slot_keys.size()) return "the module gained parameters or buffers";
    for (size_t i = 0; i < slots.size(); ++i) {
      if (entry.key(slots[i]) == entry.slot_keys[i]) continue;
      return text(slots[i].kind == nn::SlotKind::kParameter ? "parameter " : "buffer ",
                  quote(slots[i].path), " was replaced");
    }
    if (inputs.size() != entry.first_sames.size())
      return text("expected ", entry.first_sames.size(), " inputs, but got ", inputs.size());
    const std::vector<size_t> firsts = first_sames(inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (firsts[i] == entry.first_sames[i]) continue;
      const bool was_same = entry.first_sames[i] != i;
      return text("inputs ", quote(name(was_same ? entry.first_sames[i] : firsts[i])), " and ",
                  quote(name(i)), was_same ? " no longer alias" : " now alias");
    }
    try {
      const graph::Graph& graph = graph_of(entry.program);
      const Tensors given = distinct(inputs, firsts);
      runtime::conform_inputs(graph, given);
      runtime::bind_call(graph, given, {}).check();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  void note_changed_sizes(const Entry& latest, const Tensors& inputs) {
    for (size_t i = 0; i < std::min(inputs.size(), latest.example_sizes.size()); ++i) {
      const Shape& before = latest.example_sizes[i];
      for (size_t axis = 0; before.size() == inputs[i].sizes().size() && axis < before.size();
           ++axis) {
        if (before[axis] != inputs[i].sizes()[axis]) dynamic_axes.emplace(i, axis);
      }
    }
  }

  Entry trace(const Tensors& inputs, const std::vector<nn::Slot>& slots, bool allow_dynamic) const {
    const std::vector<size_t> firsts = first_sames(inputs);
    std::vector<Input> specs;
    std::vector<size_t> positions;  // Among the specs.
    std::vector<Shape> example_sizes;
    for (size_t i = 0; i < inputs.size(); ++i) {
      example_sizes.push_back(inputs[i].sizes());
      positions.push_back(firsts[i] == i ? specs.size() : positions[firsts[i]]);
      std::map<int64_t, Dim> dynamic;
      for (size_t axis = 0; allow_dynamic && axis < inputs[i].sizes().size(); ++axis) {
        if (dynamic_axes.contains({i, axis}))
          dynamic.emplace(axis, Dim(text(name(i), "_size", axis)));
      }
      if (firsts[i] == i) specs.emplace_back(name(i), inputs[i], dynamic);
    }
    std::set<std::string> replaced;
    const auto traced = [&](const Tensors& fakes) {
      Tensors arguments;
      Tensors before;
      for (const size_t position : positions) arguments.push_back(fakes[position]);
      for (const nn::Slot& slot : slots) before.push_back(*slot.tensor);
      NamedTensors outputs = forward(arguments);
      for (size_t i = 0; i < slots.size(); ++i) {
        if (handle_of(before[i]) != handle_of(*slots[i].tensor)) replaced.insert(slots[i].path);
      }
      return outputs;
    };
    const Program program = internal::trace(&module, traced, specs, {});
    Entry entry{program, Interpreter(program), firsts, example_sizes, {}, replaced};
    for (const nn::Slot& slot : slots) entry.slot_keys.push_back(entry.key(slot));
    return entry;
  }

  Entry& find_or_trace(const Tensors& inputs, const std::vector<nn::Slot>& slots) {
    const auto found = std::ranges::find_if(
        entries, [&](const Entry& entry) { return misfit(entry, inputs, slots).empty(); });
    if (found != entries.end()) {
      entries.splice(entries.begin(), entries, found);
      return entries.front();
    }
    const std::string reason = entries.empty() ? "" : misfit(entries.front(), inputs, slots);
    if (!entries.empty()) note_changed_sizes(entries.front(), inputs);
    try {
      entries.push_front(trace(inputs, slots, true));
    } catch (const Error& error) {
      // Code that needs a size's value still runs, with a program for each size.
      if (dynamic_axes.empty() ||
          (error.kind() != ErrorKind::kSymbolic && error.kind() != ErrorKind::kUnsupported))
        throw;
      entries.push_front(trace(inputs, slots, false));
    }
    if (entries.size() > options.max_programs) entries.pop_back();
    if (!reason.empty()) reasons.push_back(reason);
    if (reasons.size() > kMostReasons) reasons.erase(reasons.begin());
    return entries.front();
  }
};

Compiled::Compiled(nn::Module& module, internal::Forward forward, const CompileOptions& options)
    : body_(new Body{module, std::move(forward), options}) {
  if (options.max_programs == 0) refuse("compile: max_programs must be positive, but is 0");
}

Compiled::~Compiled() = default;
Compiled::Compiled(Compiled&&) noexcept = default;
Compiled& Compiled::operator=(Compiled&&) noexcept = default;

Tensors Compiled::operator()(const Tensors& inputs) {
  if (DispatchMode::current() != nullptr) {
    Tensors outputs;
    for (const auto& [name, output] : body_->forward(inputs)) outputs.push_back(output);
    return outputs;
  }
  const std::vector<nn::Slot> slots = nn::ModuleAccess::slots(body_->module);
  Entry& entry = body_->find_or_trace(inputs, slots);
  NamedTensors state;
  for (const nn::Slot& slot : slots) {
    if (!entry.is_state(slot.path)) continue;
    if (!entry.replaced_buffers.contains(slot.path) &&
        std::ranges::any_of(inputs,
                            [&](const Tensor& input) { return input.overlaps(*slot.tensor); })) {
      refuse("an input shares memory with ", quote(slot.path),
             ", which forward() writes to. Pass a clone().");
    }
    state.emplace_back(slot.path, *slot.tensor);
  }
  entry.interpreter.set_state(state);
  Tensors outputs = entry.interpreter.run(distinct(inputs, entry.first_sames));
  for (const auto& [path, value] : entry.interpreter.state()) {
    Tensor& buffer = *std::ranges::find(slots, path, &nn::Slot::path)->tensor;
    if (entry.replaced_buffers.contains(path)) {
      buffer = value;
    } else {
      buffer.copy_(value);
    }
  }
  return outputs;
}

std::vector<Program> Compiled::programs() const {
  std::vector<Program> kept;
  for (const Entry& entry : body_->entries) kept.push_back(entry.program);
  return kept;
}

const std::vector<std::string>& Compiled::retrace_reasons() const { return body_->reasons; }

}  // namespace revenant
