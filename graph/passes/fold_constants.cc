#include "revenant/graph/facts.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::graph {
namespace {

// Enough for a table of scales or a small mask. It is low because a pass also folds the branches
// that no call takes, and because a quantised weight must keep its dtype.
constexpr int64_t kAllowedBytes = 4096;

}  // namespace

std::optional<Patch> fold_constants(const GraphView& graph, const Node& node) {
  // A list of sizes already counts as a constant where it can.
  if (!node.blocks.empty() || node.op.as<ops::Sizes>() != nullptr) return std::nullopt;
  Tensors operands;
  for (const ValueId id : node.operands) {
    operands.push_back(graph.constant(id));
    if (id != kAbsent && !operands.back().defined()) return std::nullopt;
  }
  const Tensors results = fold(node.op, operands, kAllowedBytes);
  if (results.size() != node.results.size()) return std::nullopt;
  Patch patch;
  for (const Tensor& result : results) patch.results.push_back(patch.builder.constant(result));
  return patch;
}

}  // namespace revenant::graph
