// Small questions that passes ask of nodes.
#pragma once

#include "revenant/graph/patch.h"

namespace revenant::graph {

// False for null.
inline bool is(const Node* node, ops::Binary::Kind kind) {
  const auto* op = node != nullptr ? node->op.as<ops::Binary>() : nullptr;
  return op != nullptr && op->kind == kind;
}

inline bool is(const Node* node, ops::Unary::Kind kind) {
  const auto* op = node != nullptr ? node->op.as<ops::Unary>() : nullptr;
  return op != nullptr && op->kind == kind;
}

// kAbsent past the node's last operand.
inline ValueId operand(const Node& node, size_t index) {
  return index < node.operands.size() ? node.operands[index] : kAbsent;
}

// Whether `value` surely has this many axes or more. An operand with more axes than `value` would
// add some to it by broadcasting.
inline bool has_rank_at_least(const GraphView& graph, ValueId value, int64_t rank) {
  return rank == 0 || graph.rank(value).value_or(0) >= rank;
}

}  // namespace revenant::graph
