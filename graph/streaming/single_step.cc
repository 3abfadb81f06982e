// A pipeline whose work is all in its root stage is an ordinary graph with states.
#include <algorithm>
#include <map>

#include "revenant/base/text.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/facts.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/streaming/pipeline.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/symbolic/expression.h"
#include "revenant/tensor/term.h"

namespace revenant::graph::streaming {
namespace {

template <typename... Parts>
[[noreturn]] void needs_more(const Parts&... reason) {
  fail(ErrorKind::kUnsupported,
       "this streaming program needs more than one step with a state: ", reason...,
       ". Save it as .rvn.");
}

void check_single_stage(const Pipeline& pipeline, const Graph& offline) {
  if (pipeline.stages.size() > Pipeline::kRootStage + 1) {
    const Stage& stage = pipeline.stages[Pipeline::kRootStage + 1];
    needs_more(stage.cause, stage.when == Stage::When::kRepeatedly
                                ? " does not give a frame for each one as it comes"
                                : " has work to do at the signal's start or end");
  }
  for (size_t i = 0; i < pipeline.outputs.size(); ++i) {
    const Terminal& output = pipeline.outputs[i];
    const Dim length = Dim(pipeline.time.name()) * output.rate.frames;
    if (!output.axis || !output.port.start.same_as(0) || pipeline.queues[output.port.index].head ||
        !output.meta.sizes[*output.axis].same_as(length))
      needs_more("output ", quote(offline.outputs[i].name), " does not keep step with the input");
  }
}

// The values of live_out(), with every symbol but time at 1. Inputs that `values` lacks are zeros.
Tensors evaluate(const Graph& graph, const Time& time, int64_t frames,
                 std::map<ValueId, Tensor> values) {
  const auto resolved = [&](Shape sizes) {
    for (Dim& size : sizes) {
      size = symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
        return Dim(symbol.name == time.name() ? frames : 1);
      });
    }
    return sizes;
  };
  for (const Weight& weight : graph.weights) values[weight.value] = weight.tensor.to(kCpu);
  for (const Input& input : graph.inputs) {
    const Value& declared = graph.value(input.value);
    values.try_emplace(input.value, zeros(resolved(declared.sizes.value()), declared.dtype));
  }
  for (const Node& node : graph.nodes) {
    if (!node.blocks.empty()) needs_more("its first state comes from a loop, ", name_of(node));
    Tensors operands;
    for (const ValueId id : node.operands)
      operands.push_back(id == kAbsent ? Tensor() : values.at(id));
    const auto* sizes = node.op.as<ops::Sizes>();
    const Tensors results =
        dispatch(sizes != nullptr ? Op(ops::Sizes{resolved(sizes->values)}) : node.op, operands);
    for (size_t i = 0; i < results.size(); ++i) values[node.results[i]] = results[i];
  }
  Tensors results;
  for (const ValueId id : live_out(graph)) results.push_back(values.at(id));
  return results;
}

bool is_same_place(const Port& a, const Port& b) {
  return a.is_queue() == b.is_queue() && a.index == b.index;
}

class StepMaker {
 public:
  StepMaker(const Graph& offline, Pipeline pipeline)
      : offline_(offline), pipeline_(std::move(pipeline)), inner_(root().graph) {
    builder_.graph().values = inner_.values;
    builder_.graph().weights = inner_.weights;
  }

  Graph make() {
    add_inputs();
    std::ranges::copy(inner_.nodes, std::back_inserter(builder_.graph().nodes));
    for (size_t i = 0; i < pipeline_.outputs.size(); ++i) {
      const Terminal& output = pipeline_.outputs[i];
      builder_.output(
          offline_.outputs[i].name,
          written(output.port).move_axis(0, static_cast<int64_t>(output.axis.value())).id);
    }
    add_states();
    Graph step = builder_.finish();
    step.metadata = offline_.metadata;
    step.device = offline_.device;
    if (pipeline_.warm_up > 0) warm_up(step);
    for (State& state : step.states) check_initial(step, state);
    remove_dead_code(step);
    infer_sizes(step);
    return step;
  }

 private:
  const Stage& root() const { return pipeline_.stages[Pipeline::kRootStage]; }
  // The first input only holds sizes.
  ValueId input_at(size_t port) const { return inner_.inputs[port + 1].value; }

  void add_inputs() {
    for (size_t i = 0; i < pipeline_.inputs.size(); ++i) {
      const Terminal& input = pipeline_.inputs[i];
      const ValueId given =
          builder_.input(offline_.inputs[i].name, {input.meta.dtype, input.meta.sizes});
      const Op op =
          input.axis ? Op(ops::MoveAxis{static_cast<int64_t>(*input.axis), 0}) : ops::Identity{};
      for (size_t port = 0; port < root().inputs.size(); ++port) {
        if (is_same_place(root().inputs[port], input.port))
          builder_.graph().nodes.push_back({op, {given}, {input_at(port)}});
      }
    }
  }

  // What the root stage writes to a place; or else what it reads there.
  Term written(const Port& place) {
    for (size_t i = 0; i < root().outputs.size(); ++i) {
      if (is_same_place(root().outputs[i], place)) return {&builder_, inner_.outputs[i].value};
    }
    const auto read = std::ranges::find_if(
        root().inputs, [&](const Port& port) { return is_same_place(port, place); });
    return {&builder_, input_at(static_cast<size_t>(read - root().inputs.begin()))};
  }

  void add_states() {
    const Stage& start = pipeline_.stages[Pipeline::kStartStage];
    if (!start.inputs.empty()) needs_more("its first state is computed from an input");
    const Tensors initial = evaluate(start.graph, pipeline_.time, 1, {});
    for (size_t port = 0; port < root().inputs.size(); ++port) {
      const Port& place = root().inputs[port];
      const auto first = std::ranges::find_if(
          start.outputs, [&](const Port& output) { return is_same_place(output, place); });
      if (first == start.outputs.end()) continue;
      const Term next =
          place.is_queue() ? written(place).slice(0, -place.extent, INT64_MAX) : written(place);
      std::vector<State>& states = builder_.graph().states;
      const std::string name = text("state_", states.size());
      states.push_back({name, name + "_next", input_at(port), next.id,
                        initial[static_cast<size_t>(first - start.outputs.begin())].clone()});
    }
  }

  void warm_up(Graph& step) const {
    std::map<ValueId, Tensor> states;
    for (const State& state : step.states) states[state.value] = state.initial;
    const Tensors results = evaluate(step, pipeline_.time, pipeline_.warm_up, std::move(states));
    for (size_t i = 0; i < step.states.size(); ++i)
      step.states[i].initial = results[step.outputs.size() + i].clone();
  }

  // Only zeros can stand for a state of any batch size.
  static void check_initial(const Graph& step, State& state) {
    if (std::ranges::none_of(step.value(state.value).sizes.value(), &Dim::is_symbolic)) return;
    if (any(ne(state.initial, 0)).item<bool>())
      needs_more("its first state is not zero, and has a size that varies; fix that size first");
    state.initial = {};
  }

  const Graph& offline_;
  Pipeline pipeline_;
  const Graph& inner_;
  Builder builder_;
};

}  // namespace

Graph single_step(const Graph& graph) {
  const RealMode real;
  Pipeline pipeline = convert(graph);
  check_single_stage(pipeline, graph);
  return StepMaker(graph, std::move(pipeline)).make();
}

}  // namespace revenant::graph::streaming
