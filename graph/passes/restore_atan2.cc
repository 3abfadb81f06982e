#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/term.h"

namespace revenant::graph {

std::optional<Patch> restore_atan2(const GraphView& graph, const Node& node) {
  using enum ops::Binary::Kind;
  enum WhereOperand : uint8_t { kCondition, kThen, kOtherwise };
  if (node.op.as<ops::Where>() == nullptr) return std::nullopt;
  const Node* is_left = graph.producer(node.operands[kCondition]);
  const Node* turned = graph.producer(node.operands[kThen]);
  const Node* angle = graph.producer(node.operands[kOtherwise]);
  if (!is(is_left, kLess) || turned == nullptr || turned->op.as<ops::Where>() == nullptr ||
      !is(angle, ops::Unary::Kind::kAtan))
    return std::nullopt;
  const Node* slope = graph.producer(angle->operands[0]);
  if (!is(slope, kDiv) || slope->operands[1] != is_left->operands[0]) return std::nullopt;

  Patch patch;
  const auto tap = [&](ValueId id) { return Term{&patch.builder, patch.tap(graph, id)}; };
  const Term is_level = equal(tap(slope->operands[0]), 0);
  const Term is_origin = is_level & equal(tap(slope->operands[1]), 0);
  const Term defined = is_origin.choose(0, tap(node.operands[kOtherwise]));
  patch.results = {tap(node.operands[kCondition]).choose(tap(node.operands[kThen]), defined).id};
  return patch;
}

}  // namespace revenant::graph
