#include "revenant/graph/program.h"

#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/state_match.h"
#include "revenant/tensor/term.h"

namespace revenant {
namespace {

using graph::Graph;

TensorInfo info(const Graph& graph, const std::string& name, ValueId id, bool on_host = false) {
  return {name, graph.value(id).dtype, graph.value(id).sizes, on_host ? kCpu : graph.device};
}

// Removes the input or output called `name`, and gives it.
template <typename Port>
Port take(std::vector<Port>& ports, std::string_view role, std::string_view name) {
  const auto place = ports.begin() + static_cast<int64_t>(graph::index_of(ports, role, name));
  Port port = std::move(*place);
  ports.erase(place);
  return port;
}

// Makes a plain input of the default input `name`, if there is one, and gives its default.
Tensor drop_default(Graph& graph, std::string_view name) {
  const auto weight = std::ranges::find_if(graph.weights, [&](const graph::Weight& candidate) {
    return candidate.kind == graph::Weight::Kind::kDefaultInput && !candidate.names.empty() &&
           candidate.names[0] == name;
  });
  if (weight == graph.weights.end()) return {};
  Tensor fallback = weight->tensor;
  graph.inputs.push_back({weight->names[0], weight->value});
  graph.weights.erase(weight);
  return fallback;
}

Tensor snapshot(const Tensor& tensor) {
  const RealMode real;
  return tensor.is_fake() ? tensor : tensor.to(kCpu).clone();
}

}  // namespace

Program::Program(Graph graph) {
  graph::verify(graph);
  graph_ = std::make_shared<Graph>(std::move(graph));
}

std::vector<TensorInfo> Program::inputs() const {
  std::vector<TensorInfo> infos;
  for (const graph::Input& input : graph_->inputs)
    infos.push_back(info(*graph_, input.name, input.value, input.on_host));
  return infos;
}

std::vector<TensorInfo> Program::outputs() const {
  std::vector<TensorInfo> infos;
  for (const graph::Output& output : graph_->outputs)
    infos.push_back(info(*graph_, output.name, output.value));
  return infos;
}

std::vector<TensorInfo> Program::states() const {
  std::vector<TensorInfo> infos;
  if (graph_->streaming) return infos;
  for (const graph::State& state : graph_->states)
    infos.push_back(info(*graph_, state.name, state.value));
  return infos;
}

Device Program::device() const { return graph_->device; }

const std::map<std::string, std::string>& Program::metadata() const { return graph_->metadata; }

size_t Program::node_count() const {
  size_t count = 0;
  graph::for_each_node(graph_->nodes, [&](const graph::Node& node) {
    count += node.op.as<ops::Sizes>() == nullptr ? 1 : 0;
  });
  return count;
}

int64_t Program::parameter_bytes() const {
  std::set<SamenessKey> counted;
  Dim total = 0;
  for (const graph::Weight& weight : graph_->weights) {
    if (counted.insert(sameness_key(weight.tensor)).second) total += weight.tensor.nbytes();
  }
  return total.value();
}

NamedTensors Program::state_dict() const {
  NamedTensors named;
  for (const graph::Weight& weight : graph_->weights) {
    for (const std::string& name : weight.names) named.emplace_back(name, weight.tensor);
  }
  for (const graph::State& state : graph_->states) {
    if (state.initial.defined()) named.emplace_back(state.name, state.initial);
  }
  // Handles of their own, so that set_data() on one cannot reach into the program.
  for (auto& [name, tensor] : named) {
    tensor = Tensor(tensor.storage(), tensor.dtype(), tensor.sizes(), tensor.strides(),
                    tensor.storage_offset());
  }
  return named;
}

std::vector<std::string> Program::missing_weights() const {
  std::vector<std::string> names;
  for (const auto& [name, tensor] : state_dict()) {
    if (tensor.is_fake()) names.push_back(name);
  }
  return names;
}

Program Program::with_weights(const NamedTensors& weights, const WeightsOptions& options) const {
  const NamedTensors expected = state_dict();
  std::vector<std::string> optional;
  for (const auto& [name, tensor] : expected) {
    if (!tensor.is_fake()) optional.push_back(name);
  }
  const StateMatch match = match_state(expected, weights, options.strict, optional);
  const RealMode real;
  Graph graph = *graph_;
  auto next = match.values.begin();
  const auto replace = [&](Tensor& tensor, size_t names) {
    if (names > 0 && next->defined()) {
      const Tensor value = next->to(tensor.dtype());
      tensor = Tensor(value.storage(), value.dtype(), value.sizes(), value.strides(),
                      value.storage_offset());
    }
    next += static_cast<int64_t>(names);
  };
  for (graph::Weight& weight : graph.weights) replace(weight.tensor, weight.names.size());
  for (graph::State& state : graph.states) replace(state.initial, state.initial.defined() ? 1 : 0);
  return Program(std::move(graph));
}

Program Program::with_state(std::string_view output, std::string_view input,
                            const Tensor& initial) const {
  Graph graph = *graph_;
  const graph::Output from = take(graph.outputs, "output", output);
  Tensor start = drop_default(graph, input);
  const bool had_default = start.defined();
  const graph::Input to = take(graph.inputs, "input", input);
  const DType dtype = graph.value(to.value).dtype;
  if (graph.value(from.value).dtype != dtype) {
    refuse("output ", quote(output), " is ", graph.value(from.value).dtype,
           ", so it cannot feed input ", quote(input), ", which is ", dtype);
  }
  if (to.written != kAbsent)
    refuse("input ", quote(input), " is written to, so it cannot be state");
  if (initial.defined()) {
    start = snapshot(graph::conform(graph, to.value, initial));
    graph::Binder(graph).bind("input", to.name, to.value, start.dtype(), start.sizes());
  }
  graph.states.push_back({to.name, from.name, to.value, from.value, start});
  // Other values' sizes were worked out from the default's, which has no dynamic axis.
  if (had_default) graph::infer_sizes(graph);
  return Program(std::move(graph));
}

Program Program::with_growing_state(std::string_view output, std::string_view input,
                                    const StateGrowth& growth, const Tensor& initial) const {
  graph::Builder builder;
  Graph& graph = builder.graph() = *with_state(output, input, initial).graph_;
  graph::State& state = graph.states.back();
  const std::optional<Shape> sizes = graph.value(state.value).sizes;
  const int64_t rank = sizes ? std::ssize(*sizes) : 0;
  if (!sizes || growth.axis < -rank || growth.axis >= rank ||
      symbolic::as_symbol((*sizes)[wrap_axis(growth.axis, rank)]) == nullptr) {
    refuse("state ", quote(input), " can grow only along an axis whose size is open, but got axis ",
           growth.axis, " of ", sizes ? printable(text(*sizes)) : "unknown sizes");
  }
  if (growth.max < 1 || growth.max > graph::Growth::kLargestBound) {
    refuse("the bound of state ", quote(input), " must be from 1 to ", graph::Growth::kLargestBound,
           ", but is ", growth.max);
  }
  state.growth = {wrap_axis(growth.axis, rank), growth.max};
  if (state.initial.defined()) graph::check_bound(state, state.initial.sizes());
  if (growth.slides)
    state.next = Term{&builder, state.next}.slice(growth.axis, -growth.max, INT64_MAX).id;
  graph::infer_sizes(graph);
  return Program(builder.finish());
}

Program Program::with_fixed_input(std::string_view input, const Tensor& value) const {
  Graph graph = *graph_;
  drop_default(graph, input);
  const graph::Input fixed = take(graph.inputs, "input", input);
  if (fixed.written != kAbsent)
    refuse("input ", quote(input), " is written to, so it cannot be fixed");
  if (value.is_fake()) refuse("input ", quote(input), " cannot be fixed to a fake tensor");
  const Tensor constant = snapshot(graph::conform(graph, fixed.value, value));
  graph::Binder binder(*graph_);
  binder.bind("input", fixed.name, fixed.value, constant.dtype(), constant.sizes());
  substitute(graph, binder);
  graph.value(fixed.value).sizes = constant.sizes();
  graph.weights.push_back({fixed.value, graph::Weight::Kind::kConstant, {}, constant});
  graph::infer_sizes(graph);
  return Program(std::move(graph));
}

Program Program::with_sizes(const std::map<std::string, std::vector<int64_t>>& sizes) const {
  std::vector<graph::Input> ports = graph_->inputs;
  for (const graph::State& state : graph_->states) ports.push_back({state.name, state.value});
  Graph graph = *graph_;
  graph::Binder binder(*graph_);
  for (const auto& [name, numbers] : sizes) {
    const ValueId id = ports[graph::index_of(ports, "input", name)].value;
    const TensorMeta meta = TensorMeta::dense(graph.value(id).dtype, to_shape(numbers));
    binder.bind("input", name, id, meta.dtype, meta.sizes);
    graph.value(id).sizes = meta.sizes;
  }
  substitute(graph, binder);
  graph::infer_sizes(graph, true);
  return Program(std::move(graph));
}

Program Program::with_metadata(const std::string& key, const std::string& value) const {
  Graph graph = *graph_;
  graph.metadata[key] = value;
  return Program(std::move(graph));
}

Program Program::to(Device device) const {
  if (device == graph_->device) return *this;
  Graph graph = *graph_;
  graph.device = device;
  return Program(std::move(graph));
}

}  // namespace revenant
