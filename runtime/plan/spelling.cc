#include "revenant/runtime/plan/spelling.h"

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/composer.h"

namespace revenant::plan {
namespace {

// Plans each op as it is added. Its values are numbered after the graph's.
class PlanningComposer final : public Composer {
 public:
  PlanningComposer(Replay& replay, const graph::Node& whole)
      : replay_(replay),
        origin_(whole.origin.empty() ? std::string(whole.op.label()) : whole.origin) {}

  DType dtype(ValueId value) const override { return replay_.knowledge.meta(value).dtype; }

  ValueId scalar(double value, DType dtype) override {
    return declare(graph::Fact::of(as_tensor(value, dtype)));
  }

  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override {
    if (must_widen(op, operands)) return add_widened(op, std::move(operands), result_count);
    if (op.has_decomposition()) return op.decompose(*this, std::move(operands));
    while (!operands.empty() && operands.back() == kAbsent) operands.pop_back();
    std::vector<DType> dtypes;
    for (const ValueId id : operands) dtypes.push_back(id == kAbsent ? kFloat32 : dtype(id));
    // Calls point at their node, so the plan keeps it.
    const auto node =
        std::make_shared<graph::Node>(graph::Node{op, std::move(operands), {}, {}, origin_});
    replay_.draft.kept_alive.push_back(node);
    for (size_t i = 0; i < result_count; ++i)
      node->results.push_back(declare({TensorMeta::dense(op.result_dtype(dtypes, i), {})}));
    // After an obstacle, the rest of the decomposition only gets its dtypes.
    if (!obstacle) obstacle = replay_.plan_op(*node);
    return node->results;
  }

  Outcome obstacle;

 private:
  ValueId declare(graph::Fact fact) {
    std::vector<Known>& known = replay_.knowledge.known;
    known.push_back({std::move(fact)});
    return static_cast<ValueId>(known.size() - 1);
  }

  Replay& replay_;
  std::string origin_;
};

// Copies of the operands' metadata, which stay where they are while values are added.
class OperandMetas {
 public:
  OperandMetas(Knowledge& knowledge, const graph::Node& node)
      : metas_(node.operands.size()), pointers_(metas_.size()) {
    for (size_t i = 0; i < metas_.size(); ++i) {
      if (node.operands[i] != kAbsent)
        pointers_[i] = &(metas_[i] = knowledge.meta(node.operands[i]));
    }
  }

  Operands get() const { return pointers_; }

 private:
  Metas metas_;
  std::vector<const TensorMeta*> pointers_;
};

}  // namespace

bool needs_spelling(Replay& replay, const graph::Node& node) {
  return node.op.decomposes_at_sizes() && !replay.draft.context.kernels.has_kernel(
                                              node.op, OperandMetas(replay.knowledge, node).get());
}

Outcome spell_out(Replay& replay, const graph::Node& node) {
  Knowledge& knowledge = replay.knowledge;
  PlanningComposer composer(replay, node);
  ValueIds results;
  const OperandMetas metas(knowledge, node);
  Outcome refusal =
      attempt([&] { results = node.op.decompose_at(composer, node.operands, metas.get()); });
  if (composer.obstacle) return composer.obstacle;
  for (size_t i = 0; i < results.size(); ++i)
    knowledge.at(node.results[i]) = knowledge.at(results[i]);
  return refusal;
}

}  // namespace revenant::plan
