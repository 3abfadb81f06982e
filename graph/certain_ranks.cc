#include "revenant/graph/certain_ranks.h"

#include <algorithm>

#include "revenant/graph/inference.h"
#include "revenant/graph/loops.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

// Which parts of an inferred fact rest on no guess. Each implies those before it.
struct Certainty {
  bool rank = false;
  bool sizes = false;
  bool values = false;
};

class CertaintyFinder {
 public:
  explicit CertaintyFinder(Graph& graph)
      : facts_(infer_facts(graph).facts), certain_(facts_.size()) {
    constexpr Certainty kAll{true, true, true};
    for (const Input& input : graph.inputs) set(input.value, kAll);
    for (const State& state : graph.states) set(state.value, kAll);
    for (const Weight& weight : graph.weights) {
      if (weight.kind != Weight::Kind::kDefaultInput) set(weight.value, kAll);
    }
    follow(graph.nodes);
  }

  Ranks ranks() const {
    Ranks ranks(facts_.size());
    for (size_t i = 0; i < ranks.size(); ++i) {
      if (certain_[i].rank) ranks[i] = facts_[i]->meta.rank();
    }
    return ranks;
  }

 private:
  const Certainty& at(ValueId id) const { return certain_[static_cast<size_t>(id)]; }

  void follow(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      if (node.blocks.empty()) {
        const Certainty certainty = of_results(node);
        for (const ValueId id : node.results) set(id, certainty);
      } else if (node.op.as<If>() == nullptr) {
        follow_loop(node);
      } else {  // Inference may have guessed which branch is taken, so no result is certain.
        for (const Block& branch : node.blocks) follow(branch.nodes);
      }
    }
  }

  // Supposes that what is carried keeps its rank, and takes that back unless the body bears it out.
  void follow_loop(const Node& node) {
    const LoopLayout layout = LoopLayout::of(node);
    const Block& body = node.blocks[0];
    if (!layout.is_scan) set(body.inputs[LoopLayout::kIteration], {true});
    for (size_t i = layout.first_carried_input(); i < body.inputs.size(); ++i)
      set(body.inputs[i], {is_rank_certain(node.operands[i])});
    follow(body.nodes);
    bool holds = true;
    for (size_t i = 0; i < layout.carried; ++i)
      holds &= !is_rank_certain(layout.carried_inputs(body.inputs)[i]) ||
               is_rank_certain(layout.carried_outputs(body.outputs)[i]);
    if (!holds) return forget(body);
    for (size_t i = 0; i < node.results.size(); ++i) {
      const ValueId source = i < layout.carried ? layout.carried_inputs(body.inputs)[i]
                                                : body.outputs[layout.first_carried_output() + i];
      set(node.results[i], {is_rank_certain(source)});
    }
  }

  bool is_rank_certain(ValueId id) const { return id != kAbsent && at(id).rank; }

  void forget(const Block& block) {
    for (const ValueId id : block.inputs) set(id, {});
    for (const Node& node : block.nodes) {
      for (const ValueId id : node.results) set(id, {});
      for (const Block& inner : node.blocks) forget(inner);
    }
  }

  // What is symbolic may come from a guess.
  void set(ValueId id, Certainty certainty) {
    const std::optional<Fact>& fact = facts_[static_cast<size_t>(id)];
    if (!fact) return;
    const TensorMeta& meta = fact->meta;
    certainty.sizes &= certainty.rank && !meta.is_symbolic();
    certainty.values &=
        certainty.sizes && (!meta.values || std::ranges::none_of(*meta.values, &Dim::is_symbolic));
    certain_[static_cast<size_t>(id)] = certainty;
  }

  Certainty of_results(const Node& node) const {
    if (node.op.as<ops::ShapeOf>() != nullptr)
      return {true, at(node.operands[0]).rank, at(node.operands[0]).sizes};
    Certainty results{true, true, true};
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i] == kAbsent) continue;
      const Certainty& operand = at(node.operands[i]);
      // The length of a list of sizes or axes decides a rank, and its values decide sizes.
      const bool is_list = node.op.signature().is_host(i);
      results.rank &= is_list ? operand.sizes : operand.rank;
      results.sizes &= is_list ? operand.values : operand.sizes;
      results.values &= operand.values;
    }
    if (rank_follows_sizes(node)) results.rank &= results.sizes;
    return results;
  }

  bool rank_follows_sizes(const Node& node) const {
    if (node.op.as<ops::Squeeze>() == nullptr) return node.op.as<ops::GatherND>() != nullptr;
    if (node.operands.size() < 2 || node.operands[1] == kAbsent) return true;
    const std::optional<Fact>& axes = facts_[static_cast<size_t>(node.operands[1])];
    return !axes || axes->meta.numel().same_as(0);
  }

  std::vector<std::optional<Fact>> facts_;
  std::vector<Certainty> certain_;
};

}  // namespace

Ranks certain_ranks(Graph graph) { return CertaintyFinder(graph).ranks(); }

}  // namespace revenant::graph
