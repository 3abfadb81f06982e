#include "revenant/runtime/plan/plan.h"

#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/runtime/plan/replay.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/registry.h"

namespace revenant::plan {
namespace {

using graph::Node;

// Marks the integer values that sizes, branches or trip counts are computed from.
void mark_deciders(const graph::Graph& graph, const std::vector<Node>& nodes,
                   std::vector<bool>& decides) {
  const auto mark = [&](ValueId id) {
    if (id != kAbsent && !is_floating_point(graph.value(id).dtype))
      decides[static_cast<size_t>(id)] = true;
  };
  const auto is_marked = [&](ValueId id) -> bool { return decides[static_cast<size_t>(id)]; };
  for (size_t n = nodes.size(); n-- > 0;) {
    const Node& node = nodes[n];
    const bool is_if = node.op.as<graph::If>() != nullptr;
    for (const graph::Block& block : node.blocks) {
      for (size_t i = 0; is_if && i < node.results.size(); ++i) {
        if (is_marked(node.results[i])) mark(block.outputs[i]);
      }
      mark_deciders(graph, block.nodes, decides);
    }
    if (is_if || node.op.as<graph::Loop>() != nullptr) mark(node.operands[0]);
    const bool passes_on = node.blocks.empty() && !node.op.signature().is_meta_only &&
                           std::ranges::any_of(node.results, is_marked);
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (passes_on || node.op.signature().is_host(i)) mark(node.operands[i]);
    }
  }
}

std::string key_of(const Signature& signature) {
  std::string key;
  std::vector<symbolic::Symbol> symbols;
  for (const TensorMeta& meta : signature) {
    key += text(meta.dtype, meta.sizes, meta.values ? text(*meta.values) : "");
    for (const Dim& size : meta.sizes) symbolic::collect_symbols(size, symbols);
  }
  for (const symbolic::Symbol& symbol : symbols)
    key += text(' ', symbol.range.min, ':', symbol.range.max);
  return key;
}

// Splits off what the interpreter must do, and gives the planned values that it or the caller
// needs.
ValueIds make_tail(const graph::Graph& graph, Replay& replay, ReplayState& state, Plan& plan) {
  Tail& tail = plan.tail.emplace(std::move(replay.deferred()), replay.first_obstacle().value(),
                                 std::nullopt, state.binder);
  const ValueIds live_out = graph::live_out(graph);
  std::set<ValueId> read(live_out.begin(), live_out.end());
  for (const Node& node : tail.nodes) {
    read.insert(node.operands.begin(), node.operands.end());
    for (const ValueId id : graph::captured_values(node)) read.insert(id);
  }
  tail.schedule.emplace(graph, tail.nodes, live_out);
  ValueIds planned;
  for (const ValueId id : read) {
    if (id == kAbsent || state.at(id).is_deferred) continue;
    const graph::Fact& fact = state.at(id).fact;
    if (fact.constant.defined()) {
      tail.constants.emplace_back(
          id, graph::stays_on_cpu(fact.meta) ? fact.constant : fact.constant.to(graph.device));
    } else {
      planned.push_back(id);
    }
  }
  return planned;
}

}  // namespace

Planner::Planner(const graph::Graph& graph, const Options& options)
    : context_{graph, options, kernels_for(graph.device)}, decides_(graph.values.size()) {
  mark_deciders(graph, graph.nodes, decides_);
}

bool Planner::is_decisive(size_t input, const Shape& sizes) const {
  const ValueId id = graph().inputs[input].value;
  return decides_[static_cast<size_t>(id)] &&
         graph::can_hold_values(TensorMeta::dense(graph().value(id).dtype, sizes));
}

bool Planner::is_on_host(size_t input) const {
  return context_.is_cpu() || !is_floating_point(graph().value(graph().inputs[input].value).dtype);
}

std::shared_ptr<const Plan> Planner::plan(const Signature& signature) {
  std::string key = key_of(signature);
  const std::scoped_lock lock(mutex_);
  const auto found =
      std::ranges::find_if(recent_, [&](const auto& entry) { return entry.first == key; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
    return recent_.front().second;
  }
  std::shared_ptr<const Plan> made = make(signature);
  wait_for(graph().device);  // Other threads will read its constants on other streams.
  recent_.emplace_front(std::move(key), made);
  if (recent_.size() > options().max_plans) recent_.pop_back();
  return made;
}

std::shared_ptr<const Plan> Planner::make(const Signature& signature) {
  const graph::Graph& graph = context_.graph;
  const RealMode real;
  const symbolic::GuardScope scope;
  ReplayState state{graph::Binder(graph), std::vector<Known>(graph.values.size()), decides_};
  Replay replay(context_, state);
  for (size_t i = 0; i < signature.size(); ++i) {
    const TensorMeta& meta = signature[i];
    const bool is_input = i < graph.inputs.size();
    const graph::State* carried = is_input ? nullptr : &graph.states[i - graph.inputs.size()];
    const ValueId id = is_input ? graph.inputs[i].value : carried->value;
    state.binder.bind(is_input ? "input" : "state", is_input ? graph.inputs[i].name : carried->name,
                      id, meta.dtype, meta.sizes);
    state.at(id) = replay.add_input(meta.dtype, meta.sizes, is_input && is_on_host(i));
    if (meta.values) state.at(id) = {graph::Fact::of(meta)};
  }
  state.binder.check();
  for (const graph::Weight& weight : graph.weights)
    state.at(weight.value) = {graph::Fact::of(weight.tensor)};
  replay.run(graph.nodes);

  auto plan = std::make_shared<Plan>();
  plan->signature = signature;
  plan->result_ids =
      replay.deferred().empty() ? graph::live_out(graph) : make_tail(graph, replay, state, *plan);
  for (const ValueId id : plan->result_ids) {
    replay.add_output(id);
    plan->results.push_back(
        TensorMeta::dense(state.at(id).fact.meta.dtype, state.at(id).fact.meta.sizes));
  }
  for (size_t i = 0; i < graph.states.size(); ++i) {
    const Known& next = state.at(graph.states[i].next);
    const TensorMeta& now = signature[graph.inputs.size() + i];
    if (!next.is_deferred) graph::check_next_state(graph.states[i], now, next.fact.meta);
  }
  plan->routine = replay.finish();
  plan->guards = scope.guards();
  return plan;
}

}  // namespace revenant::plan
