#include "revenant/runtime/plan/lowering.h"

#include "revenant/runtime/plan/regular_indices.h"

namespace revenant::plan {

using graph::Fact;
using graph::Node;

void Lowering::lower(const Node& node, std::vector<Fact> results) {
  const TensorMeta& first = results[0].meta;
  if (results[0].constant.defined() || first.values || first.is_view) {
    for (size_t i = 0; i < results.size(); ++i)
      define_without_call(node, node.results[i], std::move(results[i]));
  } else if (node.op.only_moves()) {
    std::vector<const TensorMeta*> metas;
    for (const ValueId id : node.operands)
      metas.push_back(id != kAbsent ? &knowledge_.meta(id) : nullptr);
    add_moves(node, node.op.moves(metas, first), first);
  } else if (!lower_regular_indexing(node, first)) {
    add_kernel(node, results);
  }
}

void Lowering::define_without_call(const Node& node, ValueId id, Fact fact) {
  size_t buffer = Ref::kAbsent;
  if (!fact.constant.defined() && fact.meta.values) {
    // Symbolic values are laid out densely if they are ever needed in memory.
    TensorMeta dense = TensorMeta::dense(fact.meta.dtype, fact.meta.sizes);
    dense.values = std::move(fact.meta.values);
    fact.meta = std::move(dense);
  } else if (!fact.constant.defined()) {
    buffer = placement_.buffer_of(node.operands[0]);
  }
  knowledge_.at(id) = {std::move(fact), buffer};
}

void Lowering::add_moves(const Node& node, const Moves& moves, const TensorMeta& result) {
  const size_t target = placement_.define_dense(node.results[0], result).buffer;
  for (const Move& move : moves) {
    const size_t source = move.operand == Move::kFromResult
                              ? target
                              : placement_.locate(node.operands[move.operand]).buffer;
    draft_.calls.push_back(
        Draft::copy({source, move.from}, {target, move.to}, &node, std::string(node.op.label())));
  }
}

// With constant indices that are evenly spaced, a gather is a view and a scatter is two copies.
bool Lowering::lower_regular_indexing(const Node& node, const TensorMeta& result) {
  enum Operand : uint8_t { kSource, kIndices, kUpdates };
  if (node.operands.size() <= kIndices || node.operands[kIndices] == kAbsent) return false;
  const Tensor& indices = knowledge_.at(node.operands[kIndices]).fact.constant;
  if (!indices.defined()) return false;
  const TensorMeta& source = knowledge_.meta(node.operands[kSource]);
  const bool scatters = is_plain_scatter(node.op);
  std::optional<TensorMeta> part = indexed_part(node.op, scatters ? result : source, indices);
  if (!part || (scatters && overlaps_itself(*part))) return false;
  part->values.reset();
  if (scatters) {
    const TensorMeta& updates = knowledge_.meta(node.operands[kUpdates]);
    add_moves(node, {{kSource, source, result}, {kUpdates, updates, *part}}, result);
  } else {
    placement_.define(node.results[0], {placement_.buffer_of(node.operands[kSource]), *part});
  }
  return true;
}

void Lowering::add_kernel(const Node& node, const std::vector<Fact>& results) {
  Call call{CallKind::kKernel, node.op, {}, {}, &node};
  for (size_t i = 0; i < node.operands.size(); ++i)
    call.operands.push_back(placement_.locate(node.operands[i], node.op.signature().is_on_cpu(i)));
  for (size_t i = 0; i < results.size(); ++i)
    call.results.push_back(placement_.define_dense(node.results[i], results[i].meta));
  draft_.calls.push_back(std::move(call));
}

}  // namespace revenant::plan
