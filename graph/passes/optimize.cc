#include "revenant/base/linking.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/ops/quantized.h"

namespace revenant::graph {
namespace {

// A program that was linked for models that have no use for a pass lacks it.
template <auto kPass>
void rewrite_if_linked(Graph& graph) {
  if (const auto pass = if_linked<kPass>()) rewrite(graph, pass);
}

void tidy(Graph& graph) {
  rewrite(graph, fold_constants);
  rewrite(graph, simplify);
  MergeRepeats merge_repeats;
  rewrite(graph, std::ref(merge_repeats));
}

}  // namespace

void optimize_loops(Graph& graph) {
  if (rewrite(graph, prune_loop)) tidy(graph);
  if (rewrite(graph, count_loop)) rewrite(graph, prune_loop);
  rewrite(graph, hoist_inputs);
  rewrite(graph, recognize_cell);
  rewrite(graph, hoist_products);
  tidy(graph);
}

void freeze_weights(Graph& graph) {
  for (Weight& weight : graph.weights) {
    if (weight.tensor.is_fake()) continue;
    weight.kind = Weight::Kind::kConstant;
    weight.names.clear();
  }
}

Graph optimize(Graph graph) {
  return optimize(std::move(graph), [](const Op& /*op*/) { return false; });
}

Graph optimize(Graph graph, absl::FunctionRef<bool(const Op&)> stays_whole) {
  freeze_weights(graph);
  // A node that nothing needs would count as a reader, and so keep its operand from being fused.
  remove_dead_code(graph);
  bool has_loops = false;
  bool is_quantized = false;
  for_each_node(graph.nodes, [&](const Node& node) {
    has_loops |= node.op.as<Loop>() != nullptr || node.op.as<Scan>() != nullptr;
    is_quantized |=
        node.op.as<ops::Dequantize>() != nullptr || node.op.as<ops::DynamicQuantize>() != nullptr;
  });
  rewrite(graph, [&](const GraphView& view, const Node& node) {
    return stays_whole(node.op) ? std::nullopt : decompose(view, node);
  });
  // Before small weights are dequantised by folding.
  if (is_quantized) rewrite_if_linked<&fuse_quantized>(graph);
  tidy(graph);
  // A size that only running tells is bound by a loop's result, so that loop must stay as it is.
  const auto loop_passes = if_linked<&optimize_loops>();
  if (has_loops && loop_passes != nullptr && !uses_fresh_symbols(graph)) loop_passes(graph);
  rewrite_if_linked<&recognize_layer_norm>(graph);
  rewrite(graph, recognize_activation);
  rewrite(graph, fold_affine);
  rewrite_if_linked<&fold_embedding>(graph);
  return graph;
}

}  // namespace revenant::graph
