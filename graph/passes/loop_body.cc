#include "revenant/graph/passes/loop_body.h"

#include <algorithm>

#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::graph {

LoopBody::LoopBody(const GraphView& view, const Node& loop)
    : graph(view), node(loop), block(loop.blocks[0]), layout(LoopLayout::of(loop)) {
  for (const ValueId id : block.inputs) makers_[id] = nullptr;
  for (const Node& inner : block.nodes) {
    for (const ValueId id : inner.results) makers_[id] = &inner;
  }
}

Tensor LoopBody::constant(ValueId id) const {
  if (is_outer(id)) return graph.constant(id);
  const auto* sizes = maker(id) != nullptr ? maker(id)->op.as<ops::Sizes>() : nullptr;
  if (sizes == nullptr || std::ranges::any_of(sizes->values, &Dim::is_symbolic)) return {};
  return tensor_of_values(kInt64, {sizes->values.size()}, sizes->values);
}

std::optional<Ints> LoopBody::integers(ValueId id) const {
  const Tensor values = constant(id);
  if (!values.defined() || !internal::info_of(values.dtype()).is_index ||
      values.numel() > kMaxKnownValues)
    return std::nullopt;
  return to_ints(values_of(values));
}

ValueId Copier::get(ValueId id) {
  const auto found = copies_.find(id);
  return found != copies_.end() ? found->second : copies_[id] = patch_.tap(graph_, id);
}

ValueIds Copier::get(std::span<const ValueId> ids) {
  ValueIds copies;
  for (const ValueId id : ids) copies.push_back(get(id));
  return copies;
}

ValueId Copier::add_input(Block& block, ValueId id) {
  return copies_[id] = block.inputs.emplace_back(patch_.builder.declare({graph_.dtype(id)}));
}

void Copier::copy(const Node& node) {
  std::vector<Block> blocks;
  for (const Block& block : node.blocks) {
    blocks.push_back(patch_.builder.block([&](Block& made) {
      for (const ValueId id : block.inputs) add_input(made, id);
      for (const Node& inner : block.nodes) copy(inner);
      made.outputs = get(block.outputs);
    }));
  }
  std::vector<Value> results;
  for (const ValueId id : node.results) results.push_back({graph_.dtype(id)});
  patch_.builder.set_origin(node.origin);
  const ValueIds made =
      patch_.builder.add_node(node.op, get(node.operands), std::move(results), std::move(blocks));
  patch_.builder.set_origin({});
  for (size_t i = 0; i < made.size(); ++i) set(node.results[i], made[i]);
}

ValueIds Copier::add_loop(const Op& op, ValueIds operands, Block block, size_t first_result) {
  std::vector<Value> results;
  for (const ValueId id : std::span(block.outputs).subspan(first_result))
    results.push_back({patch_.builder.dtype(id)});
  std::vector<Block> blocks;
  blocks.push_back(std::move(block));
  return patch_.builder.add_node(op, std::move(operands), std::move(results), std::move(blocks));
}

ValueIds values_read(const Node& node) {
  ValueIds read = node.blocks.empty() ? ValueIds() : captured_values(node);
  std::ranges::copy_if(node.operands, std::back_inserter(read),
                       [](ValueId id) { return id != kAbsent; });
  return read;
}

}  // namespace revenant::graph
