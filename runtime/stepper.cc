#include "revenant/runtime/stepper.h"

#include <algorithm>
#include <cstring>

#include "revenant/base/addressable.h"
#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/flush_denormals.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/plan/lengths.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant::runtime {
namespace {

constexpr int64_t kLongest = int64_t{1} << 24;

bool holds_values(const InputBuffer& buffer, const Shape& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    int64_t value = 0;
    if (buffer.dtype == kInt64) value = static_cast<const int64_t*>(buffer.data)[i];
    if (buffer.dtype == kInt32) value = static_cast<const int32_t*>(buffer.data)[i];
    if (buffer.dtype == kBool) value = static_cast<const uint8_t*>(buffer.data)[i] != 0 ? 1 : 0;
    if (values[i] != value) return false;
  }
  return true;
}

}  // namespace

Stepper::Stepper(plan::Planner& planner, Queue& queue, const std::vector<InputSpec>& inputs,
                 const Tensors& states)
    : planner_(planner), queue_(queue), plans_(planner, {}) {
  const RealMode real;
  const graph::Graph& graph = planner.graph();
  read_specs(inputs);
  choose_symbols();
  for (const symbolic::Symbol& symbol : symbols_) symbol_names_.push_back(quote(symbol.name));
  reader_ = {symbols_, inputs_, growing_ != nullptr};
  plans_ = {planner, symbols_};
  for (const symbolic::Symbol& symbol : symbols_) lengths_.push_back(symbol.range.max);
  Tensors stand_ins;
  for (const TensorMeta& input : inputs_)
    stand_ins.push_back(empty(input.sizes, input.dtype, kMeta));
  const auto at_any_length = [&](size_t index, const Tensor& state) {
    return graph::at_length(graph.states[index], state.sizes(), symbol().value_or(0));
  };
  Tensors known_states = states;
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].defined() && graph.states[i].growth)
      known_states[i] = empty(at_any_length(i, states[i]), states[i].dtype(), kMeta);
  }
  try_zero_states(graph, stand_ins, known_states, [&](const Tensors& sized) {
    states_.clear();
    for (const Tensor& state : sized)
      states_.push_back(TensorMeta::dense(state.dtype(), at_any_length(states_.size(), state)));
    if (const plan::Outcome obstacle = plans_.add(signature(), lengths_)) obstacle->raise();
  });
  plans_.cover(signature());
  find_empty_variants(lengths_);
  // A state that grows is at each length only once.
  if (growing_ == nullptr) plans_.refine(signature());
  plans_.allocate(queue);
  allocate();
  current_ = &plans_.variants().front();
  set_largest_output_sizes();
}

void Stepper::read_specs(const std::vector<InputSpec>& specs) {
  const graph::Graph& graph = planner_.graph();
  if (!specs.empty() && specs.size() != graph.inputs.size()) {
    refuse("prepare: expected ", graph.inputs.size(), " inputs (",
           quote_all(graph::names_of(graph.inputs)), "), but got ", specs.size());
  }
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const graph::Value& declared = graph.value(graph.inputs[i].value);
    if (graph.inputs[i].written != kAbsent)
      refuse("prepare: the program writes to input ", quote(graph.inputs[i].name),
             ", which a step cannot. Use run().");
    if (specs.empty() && !declared.sizes)
      refuse("prepare: input ", quote(graph.inputs[i].name),
             " declares no sizes, so they must be given");
    Shape sizes = specs.empty() ? *declared.sizes : InputSpecAccess::sizes(specs[i]);
    if (declared.sizes && declared.sizes->empty() && product(sizes).same_as(1)) sizes.clear();
    const Tensor example = specs.empty() ? Tensor() : InputSpecAccess::example(specs[i]);
    TensorMeta& input = inputs_.emplace_back(
        TensorMeta::dense(example.defined() ? example.dtype() : declared.dtype, sizes));
    if (example.defined() && !example.is_fake() && planner_.is_decisive(i, sizes))
      input.values = values_of(example);
  }
}

std::optional<Dim> Stepper::symbol() const {
  if (symbols_.empty()) return std::nullopt;
  return Dim(symbols_[0].name, symbols_[0].range);
}

void Stepper::choose_symbols() {
  const graph::Graph& graph = planner_.graph();
  for (const graph::State& state : graph.states) {
    if (!state.growth) continue;
    if (growing_ == nullptr) {
      growing_ = &state;
      symbolic::collect_symbols(graph.value(state.value).sizes.value()[state.growth->axis],
                                symbols_);
    }
    if (state.growth->bound != growing_->growth.value().bound)
      refuse("prepare: states ", quote(growing_->name), " and ", quote(state.name),
             " grow to different bounds, but a step takes one length for all. Use run().");
  }
  if (symbols_.size() > 1)
    refuse("prepare: the length of state ", quote(growing_->name),
           " has several symbols. Use run().");
  if (symbols_.empty() && growing_ != nullptr) symbols_.push_back({"length", {}});
  if (growing_ != nullptr)
    symbols_[0].range.max = std::min(symbols_[0].range.max, growing_->growth.value().bound);
  for (const TensorMeta& input : inputs_) {
    for (const Dim& size : input.sizes) symbolic::collect_symbols(size, symbols_);
  }
  for (auto& [name, range] : symbols_) {
    if (range.max > kLongest && (growing_ == nullptr || name != symbols_[0].name))
      refuse("prepare: ", quote(name), " needs a maximum, of at most ", kLongest,
             ", as in Dim(\"time\", {.max = 512}), RVN_UP_TO(512) or {upTo: 512}");
    range = {std::max<int64_t>(range.min, 0), range.max, range.max};
  }
  if (symbols_.size() > 1 && plan::count_of(symbols_) > kLongest)
    refuse("prepare: the sizes that vary may have ", kLongest,
           " combinations, but have more. Lower a maximum, or give a size.");
  for (TensorMeta& input : inputs_) {
    for (Dim& size : input.sizes) {
      size = symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
        return Dim(symbol.name,
                   std::ranges::find(symbols_, symbol.name, &symbolic::Symbol::name)->range);
      });
    }
  }
}

plan::Signature Stepper::signature() const {
  plan::Signature signature = inputs_;
  signature.insert(signature.end(), states_.begin(), states_.end());
  return signature;
}

// A convolution may have no window at length 0. If nothing comes out, nothing need be done.
void Stepper::find_empty_variants(Ints lengths) {
  const auto is_empty = [&](const TensorMeta& output) {
    try {
      return symbolic::evaluate(output.numel(), plans_.bindings()) == 0;
    } catch (const Error&) {
      return false;  // Its size divides by the length.
    }
  };
  empty_variants_.resize(symbols_.size());
  for (size_t i = 0; growing_ == nullptr && i < symbols_.size(); ++i) {
    const int64_t longest = std::exchange(lengths[i], 0);
    const bool lacks_plan = symbols_[i].range.min == 0 && plans_.find(lengths) == nullptr;
    for (Variant& variant : plans_.variants()) {
      const auto outputs = std::span(variant.plan->results).first(planner_.graph().outputs.size());
      if (lacks_plan && std::ranges::all_of(outputs, is_empty)) empty_variants_[i] = &variant;
    }
    lengths[i] = longest;
  }
}

void Stepper::allocate() {
  const graph::Graph& graph = planner_.graph();
  std::vector<DeviceSteps::Room> rooms;
  const auto add_room = [&](const auto& pick, bool is_on_host) {
    int64_t bytes = 0;
    for (const Variant& variant : plans_.variants())
      bytes = std::max(
          bytes, plan::Lengths(variant.plan->guards).peak(pick(*variant.plan).nbytes()).value);
    rooms.push_back({addressable_bytes(bytes), is_on_host});
  };
  for (size_t i = 0; i < inputs_.size(); ++i)
    add_room([&](const plan::Plan& plan) { return plan.signature[i]; }, planner_.is_on_host(i));
  if (graph.device == kCpu) {
    for (const DeviceSteps::Room& room : rooms) copies_.push_back(Storage::allocate(room.bytes));
  } else {
    for (size_t i = 0; i < graph.outputs.size(); ++i)
      add_room([&](const plan::Plan& plan) { return plan.results[i]; }, false);
    device_steps_ = std::make_unique<DeviceSteps>(queue_, planner_.abilities(), rooms);
    exact_outputs_.resize(graph.outputs.size());
  }
  input_counts_.resize(inputs_.size());
  next_lengths_.resize(states_.size());
  output_counts_.resize(graph.outputs.size());
  output_sizes_.resize(graph.outputs.size());
  for (Ints& sizes : output_sizes_) sizes.reserve(kMaxRank);
}

void Stepper::set_largest_output_sizes() {
  for (const Variant& variant : plans_.variants()) {
    plan::Lengths lengths(variant.plan->guards);
    for (size_t i = 0; i < output_sizes_.size(); ++i) {
      Ints sizes;
      for (const Dim& size : variant.plan->results[i].sizes)
        sizes.push_back(lengths.peak(size).value);
      Ints& largest = output_sizes_[i];
      const bool is_first = &variant == &plans_.variants().front();
      if (!is_first && sizes.size() == largest.size()) {
        for (size_t axis = 0; axis < sizes.size(); ++axis)
          largest[axis] = std::max(largest[axis], sizes[axis]);
      } else if (is_first || product(to_shape(sizes)) > product(to_shape(largest))) {
        largest.assign(sizes.begin(), sizes.end());  // Keeps the capacity that steps rely on.
      }
    }
  }
}

[[gnu::noinline]] Status Stepper::resize(StepErrors& errors) {
  Variant* variant = plans_.find(lengths_);
  is_skipped_ = variant == nullptr;
  for (size_t i = 0; is_skipped_ && i < lengths_.size(); ++i) {
    const DimRange& range = symbols_[i].range;
    if (lengths_[i] < range.min || lengths_[i] > range.max) {
      return errors.fail(Status::kBadSize, {symbol_names_[i], " was prepared for ", range.min,
                                            " to ", range.max, ", but is ", lengths_[i]});
    }
    if (lengths_[i] == 0 && variant == nullptr) variant = empty_variants_[i];
  }
  const auto refuse_lengths = [&] {
    const bool is_one = lengths_.size() == 1;
    return errors.fail(Status::kBadSize,
                       {"the model cannot run when ", symbol_names_[0], " is ", lengths_[0],
                        is_one ? "" : ", with the other sizes as they are"});
  };
  if (variant == nullptr) return refuse_lengths();
  current_ = variant;
  if (!is_skipped_) variant->runner.value().resize(plans_.bindings());
  const auto measure = [&](const Dim& size) {
    return size.is_symbolic() ? symbolic::evaluate(size, plans_.bindings()).value() : size.value();
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    input_counts_[i] = 1;
    for (const Dim& size : (is_skipped_ ? inputs_ : plan().signature)[i].sizes)
      input_counts_[i] *= static_cast<size_t>(measure(size));
  }
  for (size_t i = 0; i < output_sizes_.size(); ++i) {
    output_sizes_[i].clear();
    output_counts_[i] = 1;
    for (const Dim& size : plan().results[i].sizes)
      output_counts_[i] *= static_cast<size_t>(output_sizes_[i].emplace_back(measure(size)));
    if (is_skipped_ && output_counts_[i] > 0) return refuse_lengths();
  }
  const std::vector<graph::State>& states = planner_.graph().states;
  for (size_t i = 0; i < states.size(); ++i) {
    const std::optional<graph::Growth>& growth = states[i].growth;
    if (!growth) continue;
    next_lengths_[i] = measure(plan().results[output_sizes_.size() + i].sizes[growth->axis]);
    if (next_lengths_[i] > growth->bound) {
      return errors.fail(Status::kBadSize,
                         {"a state would grow to ", next_lengths_[i], ", past its bound of ",
                          growth->bound, ". Call reset()."});
    }
  }
  is_sized_ = true;
  return Status::kOk;
}

// Negative if the states that grow have several lengths.
int64_t Stepper::common_length(std::span<const int64_t> state_lengths) const {
  const std::vector<graph::State>& states = planner_.graph().states;
  const int64_t first = state_lengths[static_cast<size_t>(growing_ - states.data())];
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].growth && state_lengths[i] != first) return INT64_MIN;
  }
  return first;
}

[[gnu::noinline]] Status Stepper::check_places(StepErrors& errors,
                                               std::span<const InputBuffer> inputs,
                                               std::span<const OutputBuffer> outputs) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (planner_.is_on_host(i) && queue_.device_of(inputs[i].data) != kCpu) {
      return errors.fail(
          Status::kBadBuffers,
          {errors.input(i), " gives lengths, sizes or a branch, so it must be on the host"});
    }
  }
  return errors.check_places(queue_, inputs, outputs, true);
}

// This file is compiled for size, and a small model's step cannot afford the calls that this
// leaves.
[[gnu::flatten]] Status Stepper::accept(StepErrors& errors, std::span<const InputBuffer> inputs,
                                        std::span<const OutputBuffer> outputs,
                                        std::span<const NamedSize> given,
                                        std::span<const int64_t> state_lengths) noexcept {
  if (const Status status = errors.check_input_number(inputs); status != Status::kOk) return status;
  if (outputs.size() != output_counts_.size())
    return errors.wrong_number("output", output_counts_.size(), outputs.size());
  if (device_steps_) {
    if (const Status status = check_places(errors, inputs, outputs); status != Status::kOk)
      return status;
  }
  try {
    if (!lengths_.empty() || !given.empty()) {
      const int64_t* told =
          reader_.read(inputs, given, growing_ != nullptr ? common_length(state_lengths) : 0);
      if (told == nullptr) {
        return errors.fail(Status::kBadSize,
                           {"the buffers' lengths, the states and the sizes that were given do not "
                            "tell one value for each size that was prepared to vary"});
      }
      for (size_t i = 0; i < lengths_.size(); ++i) {
        if (std::exchange(lengths_[i], told[i]) != told[i]) is_sized_ = false;
      }
    }
    if (const Status sized = is_sized_ ? Status::kOk : resize(errors); sized != Status::kOk)
      return sized;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Status status = errors.check_input(i, inputs[i], {inputs_[i].dtype, input_counts_[i]});
      if (status != Status::kOk) return status;
      if (const std::optional<Shape>& fixed = inputs_[i].values;
          fixed && !holds_values(inputs[i], *fixed)) {
        return errors.fail(
            Status::kBadValue,
            {errors.input(i),
             " decides a size or a branch, so it must keep the values that it was prepared with"});
      }
    }
  } catch (const std::exception& error) {
    return errors.fail(Status::kBadSize, {error.what()});
  }
  return errors.check_outputs(outputs, [&](size_t i) {
    return StepErrors::Elements{plan().results[i].dtype, output_counts_[i]};
  });
}

bool Stepper::run_on_cpu(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                         bool is_profiling) {
  plan::Runner& runner = current_->runner.value();
  const std::span<void*> output_slots = runner.slots().subspan(inputs.size() + states_.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t bytes = inputs[i].count * element_size(inputs[i].dtype);
    void*& slot = runner.slots()[i] = const_cast<void*>(inputs[i].data);
    // Audio hosts often process in place.
    for (size_t j = 0; j < outputs.size(); ++j) {
      if (overlap(slot, bytes, outputs[j].data, output_counts_[j] * element_size(outputs[j].dtype)))
        slot = std::memcpy(data_of(copies_[i]), slot, bytes);
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) output_slots[i] = outputs[i].data;
  const FlushDenormals flush;
  return runner.launch(is_profiling);
}

[[gnu::noinline]] bool Stepper::run_on_device(std::span<const InputBuffer> inputs,
                                              std::span<const OutputBuffer> outputs,
                                              bool is_profiling) {
  for (size_t i = 0; i < outputs.size(); ++i)
    exact_outputs_[i] = {outputs[i].data, output_counts_[i], outputs[i].dtype};
  const FlushDenormals flush;
  return device_steps_->run({current_->runner.value(), lengths_, inputs, exact_outputs_,
                             inputs.size() + states_.size(), is_profiling});
}

[[gnu::flatten]] Status Stepper::run(StepErrors& errors, std::span<const InputBuffer> inputs,
                                     std::span<const OutputBuffer> outputs,
                                     std::span<void* const> states,
                                     std::span<void* const> next_states,
                                     bool is_profiling) noexcept {
  try {
    const std::span<void*> slots = current_->runner.value().slots();
    for (size_t i = 0; i < states.size(); ++i) {
      slots[inputs.size() + i] = states[i];
      slots[slots.size() - states.size() + i] = next_states[i];
    }
    const bool has_run = device_steps_ ? run_on_device(inputs, outputs, is_profiling)
                                       : run_on_cpu(inputs, outputs, is_profiling);
    return has_run ? Status::kOk : errors.fail(queue_.fault());
  } catch (const std::exception& error) {
    return errors.fail(error);
  }
}

}  // namespace revenant::runtime
