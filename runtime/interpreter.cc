#include "revenant/runtime/interpreter.h"

#include <algorithm>
#include <optional>

#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/program_access.h"
#include "revenant/graph/shape_values.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/evaluator.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant {

struct Interpreter::Body {
  Program program;
  Budget budget;
  const graph::Graph& graph = graph_of(program);
  graph::Schedule schedule{graph};
  Tensors weights = {};
  Tensors states = {};

  Tensors run(const Tensors& inputs, const Tensors& current, NamedTensors* intermediates) {
    graph::Binder binder = runtime::bind_call(graph, inputs, current);
    binder.check();
    runtime::Evaluator evaluator(graph, std::move(binder), budget);
    for (size_t i = 0; i < inputs.size(); ++i) evaluator.set(graph.inputs[i].value, inputs[i]);
    for (size_t i = 0; i < current.size(); ++i) evaluator.set(graph.states[i].value, current[i]);
    for (size_t i = 0; i < weights.size(); ++i) evaluator.set(graph.weights[i].value, weights[i]);
    evaluator.run(schedule, intermediates);

    // Copies, so that no result is a view of a weight, an input or another result.
    Tensors results;
    for (const ValueId id : graph::live_out(graph)) results.push_back(evaluator.copy_out(id));
    for (size_t i = 0; i < current.size(); ++i) {
      graph::check_next_state(graph.states[i], meta_of(current[i]),
                              meta_of(results[graph.outputs.size() + i]));
    }
    runtime::check_bounds(graph, std::span(results).subspan(graph.outputs.size(), current.size()));
    runtime::write_back_inputs(graph, inputs, results);
    const auto first_state = results.begin() + std::ssize(graph.outputs);
    states.assign(first_state, first_state + std::ssize(graph.states));
    results.resize(graph.outputs.size());
    return results;
  }
};

Interpreter::Interpreter(const Program& program, const Budget& budget)
    : body_(new Body{program, budget}) {
  const RealMode real;
  const graph::Graph& graph = body_->graph;
  if (graph.streaming)
    refuse("Interpreter: a streaming program runs in a Session. Interpret the offline program.");
  runtime::check_runnable(graph);
  for (const graph::Weight& weight : graph.weights) {
    const bool stays =
        weight.tensor.device() == kCpu && graph::may_be_sizes(meta_of(weight.tensor));
    body_->weights.push_back(stays ? weight.tensor : weight.tensor.to(graph.device));
  }
  reset();
}

Interpreter::~Interpreter() = default;
Interpreter::Interpreter(Interpreter&&) noexcept = default;
Interpreter& Interpreter::operator=(Interpreter&&) noexcept = default;

Tensors Interpreter::run(const Tensors& inputs, NamedTensors* intermediates) {
  const graph::Graph& graph = body_->graph;
  const Tensors conformed = runtime::conform_inputs(graph, inputs);
  const RealMode real;
  if (std::ranges::all_of(body_->states, &Tensor::defined))
    return body_->run(conformed, body_->states, intermediates);
  Tensors outputs;
  runtime::try_zero_states(graph, conformed, body_->states, [&](const Tensors& stand_ins) {
    const Tensors states = runtime::zeros_for_fakes(stand_ins, graph.device);
    NamedTensors recorded;
    outputs = body_->run(conformed, states, intermediates != nullptr ? &recorded : nullptr);
    if (intermediates != nullptr)
      intermediates->insert(intermediates->end(), recorded.begin(), recorded.end());
  });
  return outputs;
}

NamedTensors Interpreter::state() const {
  return runtime::copy_states(body_->graph, body_->states);
}

void Interpreter::set_state(const NamedTensors& state) {
  body_->states = runtime::replace_states(body_->graph, body_->states, state);
}

void Interpreter::reset() { body_->states = runtime::initial_states(body_->graph); }

}  // namespace revenant
