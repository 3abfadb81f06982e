#include "revenant/graph/facts.h"
#include "revenant/graph/passes/passes.h"

namespace revenant::graph {
namespace {

// A decomposition may use ops that have one themselves.
class Decomposer final : public Composer {
 public:
  explicit Decomposer(Builder& builder) : builder_(builder) {}

  DType dtype(ValueId value) const override { return builder_.dtype(value); }
  ValueId scalar(double value, DType dtype) override { return builder_.scalar(value, dtype); }

  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override {
    if (must_widen(op, operands)) return add_widened(op, std::move(operands), result_count);
    if (op.has_decomposition()) return op.decompose(*this, std::move(operands));
    return builder_.add_many(op, std::move(operands), result_count);
  }

 private:
  Builder& builder_;
};

bool computes_on_narrow(const GraphView& graph, const Node& node) {
  for (size_t i = 0; node.blocks.empty() && i < node.operands.size(); ++i) {
    if (node.operands[i] != kAbsent && node.op.widens(i, graph.dtype(node.operands[i])))
      return true;
  }
  return false;
}

}  // namespace

std::optional<Patch> decompose(const GraphView& graph, const Node& node) {
  if (!node.op.has_decomposition() && !computes_on_narrow(graph, node)) return std::nullopt;
  Patch patch;
  ValueIds operands;
  for (const ValueId id : node.operands) operands.push_back(patch.tap(graph, id));
  try {
    patch.results = Decomposer(patch.builder).add_many(node.op, operands, node.results.size());
    check_result_count(node, patch.results.size());
  } catch (const Error& error) {
    rethrow_at(node, error);
  }
  return patch;
}

}  // namespace revenant::graph
