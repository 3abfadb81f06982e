#include "revenant/graph/streaming/offline.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/interface.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {
namespace {

using symbolic::Guard;

const symbolic::Symbol& time_symbol(const Graph& graph) {
  const Streaming& mark = graph.streaming.value();
  const Value& input = graph.value(graph.inputs[index_of(graph.inputs, "input", mark.input)].value);
  if (!input.sizes) refuse("input ", quote(mark.input), " declares no sizes");
  const Dim& size = (*input.sizes)[wrap_axis(mark.axis, std::ssize(*input.sizes))];
  const symbolic::Symbol* symbol = symbolic::as_symbol(size);
  if (symbol == nullptr) {
    refuse("axis ", mark.axis, " of input ", quote(mark.input), " has the size ", size,
           ", but must be a symbol. Export the model with that axis dynamic.");
  }
  return *symbol;
}

// A stream is one offline call, so each state is a constant: its initial value.
Graph without_states(Graph graph) {
  Builder builder;
  std::vector<Node> nodes = std::exchange(graph.nodes, {});
  const std::vector<State> states = std::exchange(graph.states, {});
  builder.graph() = std::move(graph);
  for (const State& state : states) {
    const Value declared = builder.graph().value(state.value);
    if (state.initial.defined()) {
      builder.graph().weights.push_back({state.value, Weight::Kind::kConstant, {}, state.initial});
      continue;
    }
    if (!declared.sizes) refuse("state ", quote(state.name), " declares no sizes");
    const ValueId sizes = builder.add(ops::Sizes{at_length(state, *declared.sizes, 0)}, {});
    const ValueId zero = builder.scalar(0, declared.dtype);
    builder.graph().nodes.push_back({ops::Full{}, {zero, sizes}, {state.value}});
  }
  graph = builder.finish();
  std::ranges::move(nodes, std::back_inserter(graph.nodes));
  for (Input& input : graph.inputs) input.written = kAbsent;
  return graph;
}

// "Either size is 1, or both are equal" is a product of sizes, which overflows for a long signal.
// If all long signals meet it, the shortest of them can stand for the rest.
Guard without_powers(const Guard& guard, const Time& time) {
  constexpr int64_t kLong = 1 << 14;
  const Dim gap = guard.left - guard.right;
  const auto is_power = [&](const symbolic::Term& term) {
    return std::ranges::count_if(term.factors, [&](const auto& atom) {
             return atom->symbol.name == time.name() || time.occurs_in(atom->left) ||
                    time.occurs_in(atom->right);
           }) > 1;
  };
  if (std::ranges::none_of(symbolic::Polynomial::terms_of(gap), is_power)) return guard;
  const Dim long_signal(time.name(), {.min = kLong});
  if (symbolic::prove({time.at(gap, long_signal), guard.relation, 0}) != true) return guard;
  const Dim shorter = min(Dim(time.name()), kLong);
  return {time.at(guard.left, shorter), guard.relation, time.at(guard.right, shorter)};
}

// The longest signal that meets a guard such as "no longer than this table".
int64_t longest_for(const Guard& guard, const Time& time) {
  if (!time.decides(guard.left) || !time.decides(guard.right)) return INT64_MAX;
  const Dim gap = guard.left - guard.right;
  const auto holds = [&](int64_t length) {
    return symbolic::holds(guard, {{time.name(), length}}).value();
  };
  if (!time.grows(gap) || holds(Time::kFar)) return INT64_MAX;
  if (!holds(1))
    fail(ErrorKind::kUnsupported, "the program holds only where ", guard, ", so it cannot stream");
  int64_t good = 1;
  for (int64_t bad = Time::kFar; bad - good > 1;) {
    const int64_t middle = std::midpoint(good, bad);
    (holds(middle) ? good : bad) = middle;
  }
  return good;
}

void set_time_range(Graph& graph, const Time& time, const DimRange& range) {
  const symbolic::GuardScope scope;
  const Dim limited(time.name(), range);
  Binder binder(graph);
  for (const Input& input : graph.inputs) {
    const Value& value = graph.value(input.value);
    if (!value.sizes) continue;
    Shape sizes;
    for (const Dim& size : *value.sizes) sizes.push_back(time.at(size, limited));
    binder.bind("input", input.name, input.value, value.dtype, sizes);
  }
  substitute(graph, binder);
}

}  // namespace

Offline::Offline(const Graph& source)
    : time(time_symbol(source).name), graph(optimize(without_states(source), [](const Op& op) {
        return op.as<ops::OverlapAdd>() != nullptr;
      })) {
  DimRange range = time_symbol(source).range;
  const Graph whole = graph;
  infer_for(whole, range);
  longest = range.max;
  for (const Guard& guard : guards) longest = std::min(longest, longest_for(guard, time));
  // With the bound known, min(time, 5000) is just time.
  if (std::exchange(range.max, longest) > longest) infer_for(whole, range);
  require({Dim(time.name()), symbolic::Relation::kAtLeast, range.min});
}

// An example tells a size that is broadcast, such as min(time, 1), from one that equals the length.
// A long one does that best, but the model may refuse it.
void Offline::infer_for(const Graph& whole, const DimRange& range) {
  constexpr int64_t kRoundLength = int64_t{1024} * 9 * 25 * 7;
  for (const std::optional<int64_t> example : {std::optional(kRoundLength), range.example, {}}) {
    if (example && (example < range.min || example > range.max)) continue;
    graph = whole;
    guards.clear();
    try {
      set_time_range(graph, time, {range.min, range.max, example});
      return infer();
    } catch (const Error&) {
      if (!example) throw;
    }
  }
}

void Offline::infer() {
  InferredFacts inferred = infer_facts(graph, time.name());
  facts = std::move(inferred.facts);
  for (const Guard& guard : graph.guards) require(guard);
  std::vector<Node> flat;
  flatten(graph.nodes, flat, inferred.assumptions);
  graph.nodes = std::move(flat);
  drop_unneeded_nodes();
  for (const Input& input : graph.inputs) {
    if (!facts[static_cast<size_t>(input.value)])
      refuse("input ", quote(input.name), " declares no sizes");
  }
  std::vector<symbolic::Symbol> given;
  for (const Input& input : graph.inputs) {
    for (const Dim& size : sizes(input.value)) symbolic::collect_symbols(size, given);
  }
  const auto follows_inputs = [&](ValueId id) {
    if (!facts[static_cast<size_t>(id)]) return false;
    std::vector<symbolic::Symbol> symbols = given;
    for (const Dim& size : sizes(id)) symbolic::collect_symbols(size, symbols);
    return symbols.size() == given.size();
  };
  for (const Node& node : graph.nodes) {
    if (!std::ranges::all_of(node.results, follows_inputs))
      cannot_stream(node, "has sizes that no formula of whole numbers gives from the length");
  }
}

// Takes the branches that are decided.
void Offline::flatten(std::vector<Node>& nodes, std::vector<Node>& flat,
                      const std::multimap<const Node*, Guard>& assumptions) {
  for (Node& node : nodes) {
    const auto [first, last] = assumptions.equal_range(&node);
    for (auto assumed = first; assumed != last; ++assumed) require(assumed->second);
    if (node.op.as<If>() == nullptr || !is_known(node.operands[0]) ||
        !fact(node.operands[0]).constant.defined()) {
      flat.push_back(node);
      continue;
    }
    Block& taken = node.blocks[fact(node.operands[0]).meta.values.value()[0].same_as(0) ? 1 : 0];
    flatten(taken.nodes, flat, assumptions);
    for (size_t i = 0; i < node.results.size(); ++i)
      flat.push_back({ops::Identity{}, {taken.outputs[i]}, {node.results[i]}, {}, node.origin});
  }
}

bool Offline::is_known(ValueId value) const {
  const std::optional<Fact>& known = facts[static_cast<size_t>(value)];
  return known && (known->meta.values || known->constant.defined());
}

std::optional<size_t> Offline::time_axis(ValueId value) const {
  const Shape& all = sizes(value);
  const auto grows = [&](const Dim& size) { return time.grows(size); };
  if (std::ranges::count_if(all, grows) != 1) return std::nullopt;
  return std::ranges::find_if(all, grows) - all.begin();
}

AxisRules Offline::rules(const Node& node) const {
  if (!node.blocks.empty()) return {};
  std::vector<const TensorMeta*> operands;
  operands.reserve(node.operands.size());
  for (const ValueId id : node.operands)
    operands.push_back(id == kAbsent ? nullptr : &fact(id).meta);
  Metas results;
  for (const ValueId id : node.results) results.push_back(fact(id).meta);
  const symbolic::GuardScope scope;
  return node.op.axes(operands, results);
}

std::optional<AxisRule> Offline::rule(const Node& node, AxisOf operand) const {
  for (AxisRule& each : rules(node)) {
    if (std::ranges::count(each.operands, operand) > 0) return std::move(each);
  }
  return std::nullopt;
}

Dim Offline::settle(const Dim& size, const Node& node) {
  const std::optional<Dim> settled = time.settled(size);
  if (!settled)
    cannot_stream(node, text("needs ", size, ", which depends on the whole signal's length"));
  require({size, symbolic::Relation::kEqual, *settled});
  return *settled;
}

Shape Offline::settle(const Shape& sizes, const Node& node) {
  Shape settled;
  for (const Dim& size : sizes) settled.push_back(settle(size, node));
  return settled;
}

void Offline::require(const Guard& given) {
  if (!time.occurs_in(given.left) && !time.occurs_in(given.right)) return;
  const Guard guard = without_powers(given, time);
  const auto is_same = [&](const Guard& other) {
    return other.relation == guard.relation && other.left.same_as(guard.left) &&
           other.right.same_as(guard.right);
  };
  if (std::ranges::none_of(guards, is_same)) guards.push_back(guard);
}

void Offline::drop_unneeded_nodes() {
  std::vector<bool> needed(graph.values.size());
  const auto need = [&](ValueId id) { needed[static_cast<size_t>(id)] = !is_known(id); };
  for (const Output& output : graph.outputs) need(output.value);
  std::vector<Node> kept;
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (std::ranges::none_of(node.results,
                             [&](ValueId id) -> bool { return needed[static_cast<size_t>(id)]; }))
      continue;
    std::ranges::for_each(values_read(node), need);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
}

ValueIds values_read(const Node& node) {
  ValueIds read = node.operands;
  std::erase(read, kAbsent);
  for (const ValueId id : captured_values(node)) read.push_back(id);
  return read;
}

void cannot_stream(const Node& node, std::string_view reason) {
  fail(ErrorKind::kUnsupported, name_of(node),
       node.origin.empty() ? "" : text(" (", node.op.label(), ")"), " ", reason,
       ", so the program cannot stream");
}

}  // namespace revenant::graph::streaming
