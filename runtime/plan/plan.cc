#include "revenant/runtime/plan/plan.h"

#include <algorithm>
#include <bit>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/runtime/plan/replay.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/registry.h"

namespace revenant::plan {
namespace {

using graph::Node;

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
ValueIds make_tail(const graph::Graph& graph, Replay& replay, Plan& plan) {
  Knowledge& knowledge = replay.knowledge;
  Tail& tail = plan.tail.emplace(std::move(replay.deferred), replay.why_deferred.value(),
                                 std::nullopt, knowledge.binder);
  const ValueIds live_out = graph::live_out(graph);
  std::set<ValueId> read(live_out.begin(), live_out.end());
  for (const Node& node : tail.nodes) {
    read.insert(node.operands.begin(), node.operands.end());
    for (const ValueId id : graph::captured_values(node)) read.insert(id);
  }
  tail.schedule.emplace(graph, tail.nodes, live_out);
  ValueIds planned;
  for (const ValueId id : read) {
    if (id == kAbsent || knowledge.at(id).is_deferred) continue;
    const graph::Fact& fact = knowledge.at(id).fact;
    if (fact.constant.defined()) {
      tail.constants.emplace_back(
          id, graph::may_be_sizes(fact.meta) ? fact.constant : fact.constant.to(graph.device));
    } else {
      planned.push_back(id);
    }
  }
  return planned;
}

// Defines the inputs, the states and the weights, and checks the signature against the graph.
void add_sources(const Planner& planner, const Signature& signature, Replay& replay) {
  const graph::Graph& graph = planner.graph();
  Knowledge& knowledge = replay.knowledge;
  auto meta = signature.begin();
  const auto add = [&](std::string_view role, const std::string& name, ValueId id, bool on_host) {
    knowledge.binder.bind(role, name, id, meta->dtype, meta->sizes);
    knowledge.at(id) = replay.placement.add_input(meta->dtype, meta->sizes, on_host);
    if (meta->values) knowledge.at(id) = {graph::Fact::of(*meta)};
    ++meta;
  };
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    add("input", graph.inputs[i].name, graph.inputs[i].value, planner.is_on_host(i));
  for (const graph::State& state : graph.states) add("state", state.name, state.value, false);
  knowledge.binder.check();
  for (const graph::Weight& weight : graph.weights)
    knowledge.at(weight.value) = {graph::Fact::of(weight.tensor)};
}

std::string describe_live_out(const graph::Graph& graph, size_t index) {
  if (index < graph.outputs.size()) return "output " + quote(graph.outputs[index].name);
  index -= graph.outputs.size();
  return index < graph.states.size() ? "state " + quote(graph.states[index].name) : "written input";
}

// Gives each value that leaves the routine a slot, and checks that the states keep their sizes.
void add_results(const graph::Graph& graph, Replay& replay, Plan& plan) {
  Knowledge& knowledge = replay.knowledge;
  plan.result_ids =
      replay.deferred.empty() ? graph::live_out(graph) : make_tail(graph, replay, plan);
  for (const ValueId id : plan.result_ids) {
    replay.placement.add_output(
        id, plan.tail ? "for the interpreter" : describe_live_out(graph, plan.results.size()));
    plan.results.push_back(TensorMeta::dense(knowledge.meta(id).dtype, knowledge.meta(id).sizes));
  }
  const auto states = std::span(plan.signature).last(graph.states.size());
  for (size_t i = 0; i < states.size(); ++i) {
    const ValueId next = graph.states[i].next;
    if (!knowledge.is_deferred(next))
      graph::check_next_state(graph.states[i], states[i], knowledge.meta(next));
  }
}

}  // namespace

Planner::Planner(const graph::Graph& graph, const Options& options)
    : shared_(std::make_shared<Shared>()),
      context_{graph, options, kernels_for(graph.device), abilities_of(graph.device, options.cuda),
               shared_->weights},
      shape_values_(graph) {}

Planner::Planner(const graph::Graph& graph, const Planner& sibling, std::vector<Overlay> overlays)
    : shared_(sibling.shared_),
      context_{graph,
               sibling.options(),
               sibling.context_.kernels,
               sibling.abilities(),
               shared_->weights,
               std::move(overlays)},
      shape_values_(graph) {}

bool Planner::is_decisive(size_t input, const Shape& sizes) const {
  const ValueId id = graph().inputs[input].value;
  return shape_values_.decides_shapes(id) &&
         graph::can_hold_values(TensorMeta::dense(graph().value(id).dtype, sizes));
}

bool Planner::is_on_host(size_t input) const {
  return context_.is_cpu() || shape_values_.is_read_on_host(graph().inputs[input].value);
}

std::variant<std::shared_ptr<const Plan>, Obstacle> Planner::try_plan(const Signature& signature,
                                                                      const Plan* leader) {
  std::string key = key_of(signature);
  const std::scoped_lock lock(shared_->mutex);
  const auto found = made_.find(key);
  std::shared_ptr<const Plan> plan = found != made_.end() ? found->second.lock() : nullptr;
  if (!plan) {
    const auto made = std::make_shared<Plan>();
    made->signature = signature;
    if (Outcome failure = make(*made, LengthFunctions::kMostWork)) return std::move(*failure);
    if (std::has_single_bit(made_.size()))
      std::erase_if(made_, [](const auto& entry) { return entry.second.expired(); });
    made_[std::move(key)] = plan = made;
  }
  keep(plan, leader);
  return plan;
}

void Planner::keep(const std::shared_ptr<const Plan>& plan, const Plan* leader) {
  const auto found = std::ranges::find_if(recent_, [&](const Recent& recent) {
    return recent.plan.get() == (leader != nullptr ? leader : plan.get());
  });
  if (leader != nullptr) {
    if (found != recent_.end() && std::ranges::count(found->followers, plan) == 0)
      found->followers.push_back(plan);
  } else if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    recent_.push_front({plan});
    if (recent_.size() > options().max_plans) recent_.pop_back();
  }
}

std::shared_ptr<const Plan> Planner::plan_if_cheap(const Signature& signature) {
  constexpr int64_t kMostTableWork = int64_t{1} << 20;  // Under a tenth of a second.
  const std::scoped_lock lock(shared_->mutex);
  const auto made = std::make_shared<Plan>();
  made->signature = signature;
  return make(*made, kMostTableWork) || made->tail ? nullptr : made;
}

std::shared_ptr<const Plan> Planner::plan(const Signature& signature) {
  auto made = try_plan(signature);
  if (const auto* obstacle = std::get_if<Obstacle>(&made)) obstacle->raise();
  return std::get<std::shared_ptr<const Plan>>(std::move(made));
}

Outcome Planner::make(Plan& plan, int64_t most_table_work) {
  const graph::Graph& graph = context_.graph;
  const RealMode real;
  const symbolic::GuardScope scope;
  Knowledge knowledge{graph::Binder(graph), std::vector<Known>(graph.values.size()), shape_values_,
                      LengthFunctions(most_table_work)};
  Replay replay(context_, knowledge);
  Outcome failure = attempt([&] { add_sources(*this, plan.signature, replay); });
  if (!failure) failure = replay.run(graph.nodes);
  if (!failure) {
    failure = attempt([&] {
      add_results(graph, replay, plan);
      plan.routine = replay.finish(context_.overlays);
    });
  }
  plan.guards = scope.guards();
  if (!failure) wait_for(graph.device);  // Other threads will read its constants on other streams.
  return failure;
}

}  // namespace revenant::plan
