#include "revenant/export/trace.h"

#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/export/trace/tracer.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/parts.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/literal.h"

namespace revenant {
namespace {

using Root = Tracer::Root;

// One range and example for each name, from all that the inputs say about it.
std::map<std::string, DimRange> merged_ranges(const std::vector<Input>& inputs) {
  std::map<std::string, DimRange> ranges;
  for (const Input& input : inputs) {
    for (const Dim& size : input.sizes) {
      std::vector<symbolic::Symbol> symbols;
      symbolic::collect_symbols(size, symbols);
      for (const auto& [name, range] : symbols) {
        if (symbolic::is_fresh({name, range}))
          refuse("trace: names that start with _u are reserved, but got ", quote(name));
        DimRange& merged = ranges[name];
        if (merged.example && range.example && merged.example != range.example) {
          refuse("trace: ", quote(name), " is ", *merged.example, " in one example and ",
                 *range.example, " in input ", quote(input.name));
        }
        merged = {std::max(merged.min, range.min), std::min(merged.max, range.max),
                  merged.example ? merged.example : range.example};
      }
    }
  }
  return ranges;
}

// One trace, from its inputs to its graph.
class Recording {
 public:
  Recording(nn::Module* module, std::shared_ptr<void> token) : tracer_(module, std::move(token)) {
    if (module != nullptr) slots_ = nn::ModuleAccess::slots(*module);
    for (const nn::Slot& slot : slots_) originals_.push_back(*slot.tensor);
  }
  ~Recording() {
    for (size_t i = 0; i < slots_.size(); ++i) *slots_[i].tensor = originals_[i];
  }
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;

  graph::Graph run(const internal::Forward& forward, const std::vector<Input>& inputs,
                   const TraceOptions& options) {
    const Tensors arguments = add_inputs(inputs);
    add_outputs(forward(arguments), options.output_names);
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Root& root = tracer_.root_of(arguments[i]);
      Tracer::check_certain(root);
      graph_.inputs[i].on_host = inputs[i].device == kCpu && graph_.device != kCpu;
      if (root.is_written()) graph_.inputs[i].written = root.value;
    }
    add_states();
    graph_.guards = scope_.guards();
    return std::move(graph_);
  }

 private:
  Tensors add_inputs(const std::vector<Input>& inputs) {
    const std::map<std::string, DimRange> ranges = merged_ranges(inputs);
    Tensors arguments;
    for (const Input& input : inputs) {
      Shape sizes;
      for (const Dim& size : input.sizes) {
        sizes.push_back(symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
          return Dim(symbol.name, ranges.at(symbol.name));
        }));
      }
      arguments.push_back(tracer_.add_source(Root::Kind::kInput, input.name,
                                             TensorMeta::dense(input.dtype, sizes), input.device));
      graph_.inputs.push_back({input.name, tracer_.value_of(arguments.back())});
      tracer_.note_device(input.device);
    }
    for (const Tensor& tensor : originals_) {
      if (tensor.defined()) tracer_.note_device(tensor.device());
    }

    return arguments;
  }

  void add_outputs(const NamedTensors& outputs, const std::vector<std::string>& names) {
    if (!names.empty() && names.size() != outputs.size()) {
      refuse("trace: there are ", outputs.size(), " outputs, but the names are ", quote_all(names));
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      std::string name = names.empty() ? outputs[i].first : names[i];
      if (name.empty()) name = outputs.size() == 1 ? "output" : text("output", i);
      if (!outputs[i].second.defined())
        refuse("trace: output ", quote(name), " is an undefined tensor");
      graph_.outputs.push_back({name, tracer_.value_of(outputs[i].second)});
    }
  }

  bool is_replaced(size_t slot) const {
    return handle_of(*slots_[slot].tensor) != handle_of(originals_[slot]);
  }

  template <typename... Reason>
  [[noreturn]] void refuse_update(size_t slot, const Reason&... reason) const {
    fail(ErrorKind::kUnsupported, "trace: forward() updates ", quote(slots_[slot].path), ", ",
         reason...);
  }

  void check_replacement(size_t slot) {
    const Tensor& before = originals_[slot];
    const Tensor& after = *slots_[slot].tensor;
    if (slots_[slot].kind == nn::SlotKind::kParameter)
      refuse_update(slot, "a parameter. Make it a buffer, which becomes state.");
    if (!before.defined() || !after.defined())
      refuse_update(slot, "so it must always be defined. Start it as zeros.");
    if (before.dtype() != after.dtype() ||
        !std::ranges::equal(before.sizes(), after.sizes(), symbolic::require_equal)) {
      refuse_update(slot, "from ", meta_of(before), " to ", meta_of(after),
                    ", but state must keep its dtype and sizes");
    }
    std::set<size_t> others = slots_on_[before.storage().id()];
    others.merge(std::set(slots_on_[after.storage().id()]));
    for (const size_t other : others) {
      if (slots_[other].tensor == slots_[slot].tensor || !originals_[other].defined()) continue;
      if (originals_[other].is_same(before))
        refuse_update(slot, "which is tied to ", quote(slots_[other].path),
                      ". Give each its own tensor.");
      // The next call's write would reach both.
      if (slots_[other].tensor->defined() && slots_[other].tensor->overlaps(after) &&
          (tracer_.root_of(before).is_written() ||
           tracer_.root_of(originals_[other]).is_written())) {
        refuse_update(slot, "to share memory with ", quote(slots_[other].path),
                      ", and writes in place. Assign a clone().");
      }
    }
  }

  void check_alone(size_t slot, const Root& written) {
    for (const Root* other : roots_on_[written.outside.storage().id()]) {
      if (other != &written && other->outside.overlaps(written.outside)) {
        refuse_update(slot, "which shares memory with ",
                      other->name.empty() ? "a captured tensor" : quote(other->name),
                      ". Give each its own tensor.");
      }
    }
  }

  void index_by_storage() {
    for (size_t i = 0; i < slots_.size(); ++i) {
      for (const Tensor& tensor : {originals_[i], *slots_[i].tensor}) {
        if (tensor.defined()) slots_on_[tensor.storage().id()].insert(i);
      }
      // A buffer may have been given a tensor that nothing else in the trace uses.
      if (is_replaced(i) && slots_[i].tensor->defined()) tracer_.root_of(*slots_[i].tensor);
    }
    for (const Root& root : tracer_.roots()) {
      if (root.outside.defined()) roots_on_[root.outside.storage().id()].push_back(&root);
    }
  }

  void add_states() {
    index_by_storage();
    std::set<ValueId> states;
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (is_replaced(i)) check_replacement(i);
      if (!originals_[i].defined()) continue;
      const Root& root = tracer_.root_of(originals_[i]);
      if (root.is_written()) check_alone(i, root);
      if (!is_replaced(i) && !root.is_written()) continue;
      const ValueId next = tracer_.value_of(*slots_[i].tensor);
      if (!states.insert(root.first).second) continue;  // Another name of a state.
      graph_.states.push_back({slots_[i].path, slots_[i].path + "_next", root.first, next,
                               snapshot(tracer_.weight_of(root).tensor)});
    }
    std::erase_if(graph_.weights,
                  [&](const graph::Weight& weight) { return states.contains(weight.value); });
  }

  static Tensor snapshot(const Tensor& buffer) {
    const RealMode real;
    const Tensor values = buffer.is_fake() ? literal_values(buffer) : buffer;
    return values.defined() ? values.to(kCpu).clone() : buffer;
  }

  symbolic::GuardScope scope_;
  Tracer tracer_;
  graph::Graph& graph_ = tracer_.graph();
  std::vector<nn::Slot> slots_;
  Tensors originals_;
  // By storage, since only tensors on one storage can overlap.
  std::map<uint64_t, std::set<size_t>> slots_on_;
  std::map<uint64_t, std::vector<const Root*>> roots_on_;
};

}  // namespace

Shape Input::sizes_like(const Tensor& example, const std::map<int64_t, Dim>& dynamic) {
  Shape sizes = example.sizes();
  for (const auto& [axis, dim] : dynamic) {
    Dim& size = sizes[wrap_axis(axis, example.dim())];
    const symbolic::Symbol* symbol = symbolic::as_symbol(dim);
    size =
        symbol != nullptr
            ? Dim(symbol->name, {symbol->range.min, symbol->range.max, symbolic::example_of(size)})
            : dim;
  }
  return sizes;
}

void internal::refuse_input_count(size_t count) {
  refuse("trace: the traced code cannot be called with ", count, " tensors");
}

Program internal::trace(nn::Module* module, const Forward& forward,
                        const std::vector<Input>& inputs, const TraceOptions& options) {
  if (is_tracing())
    fail(ErrorKind::kUnsupported, "trace: another trace is under way. Call the module directly.");
  parts::link_all();
  const auto token = std::make_shared<char>();
  graph::Graph graph = Recording(module, token).run(forward, inputs, options);
  if (token.use_count() > 1) {
    fail(ErrorKind::kUnsupported,
         "trace: the traced code kept a tensor for later, which the program would forget. Keep it "
         "in a buffer "
         "(add_buffer), which becomes state.");
  }
  graph::remove_dead_code(graph, /*keep_labelled=*/true);
  return make_program(std::move(graph));
}

}  // namespace revenant
