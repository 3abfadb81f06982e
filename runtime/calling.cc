#include "revenant/runtime/calling.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/registry.h"

namespace revenant::runtime {
namespace {

using graph::Graph;

void check_weights_present(const Graph& graph) {
  std::vector<std::string> missing;
  for (const graph::Weight& weight : graph.weights) {
    if (weight.tensor.is_fake())
      missing.push_back(weight.names.empty() ? "(a constant)" : weight.names[0]);
  }
  for (const graph::State& state : graph.states) {
    if (state.initial.defined() && state.initial.is_fake()) missing.push_back(state.name);
  }
  if (!missing.empty()) {
    fail(ErrorKind::kFake, "the program has no values for the weights ", quote_all(missing),
         ". Give them with with_weights().");
  }
}

// One reason that a backend cannot run a graph, and the nodes that it applies to.
struct Lack {
  std::string cause;
  const graph::Node* example;
  size_t count = 1;
};

// Why `kernels` cannot run `node`, or "" if they can.
std::string what_is_lacking(const KernelSet& kernels, const Graph& graph, const graph::Node& node) {
  std::string cause = kernels.lacks(node.op);
  if (!cause.empty() || !node.op.does_arithmetic()) return cause;
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] == kAbsent || node.op.signature().is_on_cpu(i)) continue;
    const DType dtype = internal::info_of(graph.value(node.operands[i]).dtype).computed_as;
    if (!kernels.computes_on(dtype)) return text("arithmetic on ", dtype);
  }
  return "";
}

// Tracing assumes that each input is contiguous and overlaps nothing. For an input that the program
// writes to, the results depend on that.
void check_writable(const Graph& graph, const Tensors& inputs, size_t index) {
  const auto refuse_input = [&](const std::string& reason) {
    fail(ErrorKind::kGuard, "input ", quote(graph.inputs[index].name),
         " is written to, so it must ", reason);
  };
  if (!inputs[index].is_contiguous()) refuse_input("be contiguous");
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (i != index && inputs[i].overlaps(inputs[index]))
      refuse_input("not overlap input " + quote(graph.inputs[i].name));
  }
  for (const graph::Weight& weight : graph.weights) {
    if (weight.tensor.overlaps(inputs[index])) refuse_input("not overlap a weight");
  }
}

// Guesses for a state's size that the graph leaves open: each dynamic size of the inputs, then 1.
Shape open_size_candidates(const Graph& graph, std::span<const Tensor> inputs) {
  Shape candidates;
  const auto add = [&](const Dim& size) {
    if (std::ranges::none_of(candidates, [&](const Dim& known) { return known.same_as(size); }))
      candidates.push_back(size);
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::optional<Shape>& declared = graph.value(graph.inputs[i].value).sizes;
    for (size_t axis = 0; axis < inputs[i].sizes().size(); ++axis) {
      if (!declared || (*declared)[axis].is_symbolic()) add(inputs[i].sizes()[axis]);
    }
  }
  add(1);
  return candidates;
}

}  // namespace

void check_runnable(const Graph& graph) {
  check_weights_present(graph);
  const KernelSet& kernels = kernels_for(graph.device);
  std::vector<Lack> lacks;
  graph::for_each_node(graph.nodes, [&](const graph::Node& node) {
    if (!node.blocks.empty()) return;
    std::string cause = what_is_lacking(kernels, graph, node);
    if (cause.empty()) return;
    const auto known = std::ranges::find(lacks, cause, &Lack::cause);
    if (known != lacks.end()) {
      ++known->count;
    } else {
      lacks.push_back({std::move(cause), &node});
    }
  });
  if (lacks.empty()) return;
  std::string message = text(graph.device, " cannot run this program:");
  for (const Lack& lack : lacks) {
    message +=
        text("\n  ", lack.cause, ": ", lack.count, lack.count == 1 ? " node, " : " nodes, such as ",
             graph::name_of(*lack.example));
  }
  fail(ErrorKind::kUnsupported, message);
}

Tensors conform_inputs(const Graph& graph, const Tensors& inputs) {
  if (inputs.size() != graph.inputs.size()) {
    fail(ErrorKind::kGuard, "expected ", graph.inputs.size(), " inputs (",
         quote_all(graph::names_of(graph.inputs)), "), but got ", inputs.size());
  }
  Tensors conformed;
  conformed.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const graph::Input& input = graph.inputs[i];
    const Tensor& given = inputs[i];
    if (!given.defined() || given.is_fake()) {
      fail(ErrorKind::kGuard, "input ", quote(input.name), ": expected a real tensor, but got ",
           given);
    }
    const bool may_be_on_cpu = input.on_host || !is_floating_point(given.dtype());
    if (given.device() != graph.device && !(may_be_on_cpu && given.device() == kCpu)) {
      fail(ErrorKind::kGuard, "input ", quote(input.name), ": expected a tensor on ", graph.device,
           ", but got one on ", given.device(), ". Move the input, or the program, with to().");
    }
    conformed.push_back(graph::conform(graph, input.value, given));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph.inputs[i].written != kAbsent) check_writable(graph, inputs, i);
  }
  return conformed;
}

graph::Binder bind_call(const Graph& graph, std::span<const Tensor> inputs,
                        std::span<const Tensor> states) {
  graph::Binder binder(graph);
  for (size_t i = 0; i < inputs.size(); ++i) {
    binder.bind("input", graph.inputs[i].name, graph.inputs[i].value, inputs[i].dtype(),
                inputs[i].sizes());
  }
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].defined())
      binder.bind("state", graph.states[i].name, graph.states[i].value, states[i].dtype(),
                  states[i].sizes());
  }
  return binder;
}

void try_zero_states(const Graph& graph, std::span<const Tensor> inputs, const Tensors& states,
                     const std::function<void(const Tensors&)>& attempt) {
  const graph::Binder binder = bind_call(graph, inputs, states);
  const auto is_unbound = [&](const Dim& size) { return !binder.is_bound(size); };
  std::optional<Error> first_error;
  for (const Dim& candidate : open_size_candidates(graph, inputs)) {
    bool is_open = false;
    Tensors stand_ins = states;
    for (size_t i = 0; i < states.size(); ++i) {
      if (states[i].defined()) continue;
      const graph::Value& declared = graph.value(graph.states[i].value);
      Shape wanted = declared.sizes.value_or(Shape());
      if (const std::optional<graph::Growth>& growth = graph.states[i].growth;
          growth && is_unbound(wanted[growth->axis]))
        wanted[growth->axis] = 0;
      if (!declared.sizes || std::ranges::count_if(wanted, is_unbound) > 1) {
        refuse("the shape of state ", quote(graph.states[i].name),
               " cannot be told. Give it an initial value.");
      }
      Shape sizes;
      for (const Dim& size : wanted) {
        is_open = is_open || is_unbound(size);
        sizes.push_back(is_unbound(size) ? candidate : binder.resolve(size));
      }
      stand_ins[i] = empty(sizes, declared.dtype, kMeta);
    }
    try {
      attempt(stand_ins);
      return;
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      if (!is_open) break;
    }
  }
  throw Error(first_error.value());
}

void write_back_inputs(const Graph& graph, std::span<const Tensor> inputs,
                       std::span<const Tensor> results) {
  size_t next = graph.outputs.size() + graph.states.size();
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (graph.inputs[i].written != kAbsent) inputs[i].copy_(results[next++]);
  }
}

Tensors zeros_for_fakes(Tensors states, Device device) {
  for (Tensor& state : states) {
    if (state.is_fake()) state = zeros(state.sizes(), state.dtype(), device);
  }
  return states;
}

Tensors initial_states(const Graph& graph) {
  Tensors states;
  for (const graph::State& state : graph.states) {
    const graph::Value& value = graph.value(state.value);
    const Shape sizes = graph::at_length(state, value.sizes.value_or(Shape()), 0);
    if (state.initial.defined()) {
      states.push_back(copy_to_device(state.initial, graph.device));
    } else if (value.sizes && std::ranges::none_of(sizes, &Dim::is_symbolic)) {
      states.push_back(zeros(sizes, value.dtype, graph.device));
    } else {
      states.emplace_back();
    }
  }
  return states;
}

Tensors replace_states(const Graph& graph, Tensors states, const NamedTensors& given) {
  for (const auto& [name, tensor] : given) {
    const size_t index = graph::index_of(graph.states, "state", name);
    if (tensor.is_fake())
      fail(ErrorKind::kFake, "state ", quote(name), " cannot be set from a fake tensor");
    states[index] =
        copy_to_device(graph::conform(graph, graph.states[index].value, tensor), graph.device);
  }
  bind_call(graph, {}, states).check();
  check_bounds(graph, states);
  return states;
}

void check_bounds(const Graph& graph, std::span<const Tensor> states) {
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].defined()) graph::check_bound(graph.states[i], states[i].sizes());
  }
}

NamedTensors copy_states(const Graph& graph, std::span<const Tensor> states) {
  NamedTensors copies;
  for (size_t i = 0; i < states.size(); ++i) {
    if (states[i].defined())
      copies.emplace_back(graph.states[i].name, copy_to_device(states[i], graph.device));
  }
  return copies;
}

}  // namespace revenant::runtime
