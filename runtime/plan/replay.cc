#include "revenant/runtime/plan/replay.h"

#include <algorithm>
#include <utility>

#include "revenant/runtime/plan/control.h"
#include "revenant/runtime/plan/passes/passes.h"
#include "revenant/runtime/plan/routine.h"
#include "revenant/runtime/plan/spelling.h"

namespace revenant::plan {

using graph::Node;

Outcome Replay::run(const std::vector<Node>& nodes) {
  for (const Node& node : nodes) {
    Outcome failure;
    if (Outcome thrown = attempt([&] { failure = plan_node(node); })) failure = std::move(thrown);
    if (!failure) continue;
    failure->reason = graph::with_origin(node, failure->reason);
    return failure;
  }
  return std::nullopt;
}

Outcome Replay::plan_node(const Node& node) {
  if (std::ranges::any_of(node.operands, [&](ValueId id) { return knowledge.is_deferred(id); })) {
    defer(node);
    return std::nullopt;
  }
  if (const graph::Block* branch = decided_branch(knowledge, node))
    return inline_branch(*this, node, *branch);
  if (!node.blocks.empty()) {
    if (Outcome obstacle = plan_control(*this, node)) defer_because(node, std::move(*obstacle));
    return std::nullopt;
  }

  if (Outcome obstacle = plan_op(node)) {
    // The interpreter would be refused just the same.
    if (obstacle->kind == Obstacle::Kind::kWrongSizes || obstacle->kind == Obstacle::Kind::kRefused)
      return obstacle;
    defer_because(node, std::move(*obstacle));
  }
  return std::nullopt;
}

Outcome Replay::plan_op(const Node& node) {
  std::vector<graph::Fact> results;
  if (Outcome obstacle = folding_.fold(node, results)) return obstacle;
  if (!results[0].constant.defined() && needs_spelling(*this, node)) return spell_out(*this, node);
  lowering_.lower(node, std::move(results));
  folding_.tabulate(node);
  return std::nullopt;
}

void Replay::defer(Node node) {
  for (const ValueId id : node.results) knowledge.at(id) = {.is_deferred = true};
  deferred.push_back(std::move(node));
}

void Replay::defer_because(const Node& node, Obstacle obstacle) {
  if (!why_deferred) why_deferred = std::move(obstacle);
  defer(node);
}

std::shared_ptr<const Routine> Replay::finish(std::span<const Overlay> overlays) {
  run_passes(draft);
  drop_overlaid_copies(draft, overlays);
  return assemble(std::move(draft));
}

}  // namespace revenant::plan
