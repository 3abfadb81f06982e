#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

bool changes_nothing(const GraphView& graph, const Node& node) {
  const auto* cast = node.op.as<ops::Cast>();
  return node.op.as<ops::Identity>() != nullptr ||
         (cast != nullptr && cast->dtype == graph.dtype(node.operands[0]));
}

bool is_square(const GraphView& graph, const Node& node) {
  if (!is(&node, ops::Binary::Kind::kPow)) return false;
  const ValueId base = node.operands[0];
  const Tensor exponent = graph.constant(node.operands[1]);
  return exponent.defined() && exponent.dtype() == graph.dtype(base) && exponent.numel() == 1 &&
         exponent.item<double>() == 2 && has_rank_at_least(graph, base, exponent.dim());
}

}  // namespace

std::optional<Patch> simplify(const GraphView& graph, const Node& node) {
  if (changes_nothing(graph, node) && node.results.size() == 1)
    return Patch::reusing(graph, node.operands);
  if (!is_square(graph, node) || node.results.size() != 1) return std::nullopt;
  Patch patch;
  const ValueId base = patch.tap(graph, node.operands[0]);
  patch.results = {patch.builder.apply(ops::Binary::Kind::kMul, base, base)};
  return patch;
}

}  // namespace revenant::graph
