#include "revenant/graph/passes/passes.h"

namespace revenant::graph {

void freeze_weights(Graph& graph) {
  for (Weight& weight : graph.weights) {
    if (weight.tensor.is_fake()) continue;
    weight.kind = Weight::Kind::kConstant;
    weight.names.clear();
  }
}

Graph optimize(Graph graph) {
  freeze_weights(graph);
  // A node that nothing needs would count as a reader, and so keep its operand from being fused.
  remove_dead_code(graph);
  rewrite(graph, decompose);
  rewrite(graph, fold_constants);
  rewrite(graph, simplify);
  MergeRepeats merge_repeats;
  rewrite(graph, std::ref(merge_repeats));
  rewrite(graph, recognize_layer_norm);
  rewrite(graph, fold_affine);
  return graph;
}

}  // namespace revenant::graph
