#include "revenant/export/onnx/emit/constants.h"

#include "revenant/graph/facts.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::onnx {
namespace {

// A longer chain is left to run in the model.
constexpr int kMaxDepth = 64;

}  // namespace

Constants::Constants(const graph::Graph& graph) {
  for (const graph::Weight& weight : graph.weights) {
    if (weight.kind != graph::Weight::Kind::kDefaultInput) known_[weight.value] = weight.tensor;
  }
  graph::for_each_node(graph.nodes, [&](const graph::Node& node) {
    for (const ValueId result : node.results) producers_[result] = &node;
  });
}

Tensor Constants::find(ValueId value, int depth) {
  if (!known_.contains(value)) {
    const auto producer = producers_.find(value);
    if (producer == producers_.end() || depth > kMaxDepth) return {};
    const graph::Node& node = *producer->second;
    Tensors results = evaluate(node, depth);
    results.resize(node.results.size());
    for (size_t i = 0; i < results.size(); ++i) known_[node.results[i]] = results[i];
  }
  const Tensor& found = known_.at(value);
  return found.defined() ? found.to(kCpu) : found;
}

Tensors Constants::evaluate(const graph::Node& node, int depth) {
  const bool rearranges = node.op.only_moves() || node.op.as<ops::Cast>() != nullptr;
  if (!rearranges && node.op.as<ops::Sizes>() == nullptr) return {};
  Tensors operands;
  for (const ValueId operand : node.operands) {
    operands.push_back(operand == kAbsent ? Tensor() : find(operand, depth + 1));
    if (operand != kAbsent && !operands.back().defined()) return {};
  }
  return graph::fold(node.op, operands, INT64_MAX);
}

}  // namespace revenant::onnx
