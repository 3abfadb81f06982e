#include "revenant/graph/shape_values.h"

#include "revenant/graph/loops.h"

namespace revenant::graph {

bool may_be_sizes(const TensorMeta& meta) {
  return is_size_dtype(meta.dtype) && symbolic::upper_bound(meta.numel()) <= kMaxKnownValues;
}

ShapeValues::ShapeValues(const Graph& graph) : uses_(graph.values.size()) {
  follow(graph, graph.nodes);
}

void ShapeValues::mark(const Graph& graph, ValueId id, Use use) {
  if (id == kAbsent || !is_size_dtype(graph.value(id).dtype)) return;
  Use& known = uses_[static_cast<size_t>(id)];
  known.decides_shapes |= use.decides_shapes;
  known.is_read_on_host |= use.is_read_on_host;
}

// Backwards, so that a node's results are marked before its operands are.
void ShapeValues::follow(const Graph& graph, const std::vector<Node>& nodes) {
  constexpr Use kDecides{.decides_shapes = true, .is_read_on_host = true};
  for (size_t n = nodes.size(); n-- > 0;) {
    const Node& node = nodes[n];
    const bool is_if = node.op.as<If>() != nullptr;
    for (const Block& block : node.blocks) {
      for (size_t i = 0; is_if && i < node.results.size(); ++i)
        mark(graph, block.outputs[i], uses_[static_cast<size_t>(node.results[i])]);
      follow(graph, block.nodes);
    }
    if (is_if) mark(graph, node.operands[0], kDecides);
    if (node.op.as<Loop>() != nullptr) mark(graph, node.operands[LoopLayout::kTripCount], kDecides);

    const Signature& signature = node.op.signature();
    // An op such as ShapeOf reads no element of its operand.
    if (!node.blocks.empty() || signature.is_meta_only) continue;
    Use of_results;
    for (const ValueId id : node.results) {
      of_results.decides_shapes |= decides_shapes(id);
      of_results.is_read_on_host |= is_read_on_host(id);
    }
    for (size_t i = 0; i < node.operands.size(); ++i) {
      mark(graph, node.operands[i], of_results);
      mark(graph, node.operands[i], {signature.is_host(i), signature.is_on_cpu(i)});
    }
  }
}

}  // namespace revenant::graph
