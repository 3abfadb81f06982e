#include <algorithm>

#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/ops/normalization.h"
#include "revenant/tensor/ops/reductions.h"

namespace revenant::graph {
namespace {

using enum ops::Binary::Kind;
using enum ops::Unary::Kind;

// Null unless a mean that keeps its axes makes `value`.
const Node* mean_behind(const GraphView& graph, ValueId value) {
  const Node* node = graph.producer(value);
  const auto* op = node != nullptr ? node->op.as<ops::Reduce>() : nullptr;
  return op != nullptr && op->kind == ops::Reduce::Kind::kMean && op->keepdim ? node : nullptr;
}

// How many axes the mean is over, if they are the last ones of `x`, whose rank its operand has.
std::optional<int64_t> trailing_axes(const GraphView& graph, const Node& mean, ValueId x) {
  const Tensor list = graph.constant(operand(mean, 1));
  if (!list.defined() || list.dtype() != kInt64 || list.numel() == 0 || list.numel() > kMaxRank)
    return std::nullopt;
  Ints axes = list.to_vector<int64_t>();
  for (int64_t& axis : axes) {
    if (axis < 0) continue;
    const std::optional<int64_t> rank = graph.rank(x);
    if (!rank) return std::nullopt;
    axis -= *rank;
  }
  const int64_t count = std::ssize(axes);
  for (int64_t axis = -count; axis < 0; ++axis) {
    if (std::ranges::find(axes, axis) == axes.end()) return std::nullopt;
  }
  return count;
}

// The patch for centred / root, if `root` is the deviation of what `centred` centres.
std::optional<Patch> match(const GraphView& graph, ValueId centred, const Node* root) {
  const Node* difference = graph.producer(centred);
  if (!is(difference, kSub) || !is(root, kSqrt)) return std::nullopt;
  const ValueId x = difference->operands[0];
  const Node* mean = mean_behind(graph, difference->operands[1]);
  const Node* sum = graph.producer(root->operands[0]);
  if (graph.dtype(x) != kFloat32 || mean == nullptr || mean->operands[0] != x || !is(sum, kAdd))
    return std::nullopt;

  const size_t eps_side = graph.constant(sum->operands[0]).defined() ? 0 : 1;
  const Tensor eps = graph.constant(sum->operands[eps_side]);
  const Node* variance = mean_behind(graph, sum->operands[1 - eps_side]);
  if (!eps.defined() || eps.dtype() != kFloat32 || eps.numel() != 1 || variance == nullptr)
    return std::nullopt;
  const Node* square = graph.producer(variance->operands[0]);
  if (!is(square, kMul) || square->operands != ValueIds{centred, centred}) return std::nullopt;

  const std::optional<int64_t> axes = trailing_axes(graph, *mean, x);
  if (!axes || trailing_axes(graph, *variance, x) != axes) return std::nullopt;
  if (eps.dim() > *axes && !has_rank_at_least(graph, x, eps.dim())) return std::nullopt;
  Patch patch;
  const ops::LayerNorm norm{.axis = -*axes, .eps = eps.item<double>()};
  patch.results = {patch.builder.add(norm, {patch.tap(graph, x)})};
  return patch;
}

}  // namespace

std::optional<Patch> recognize_layer_norm(const GraphView& graph, const Node& node) {
  if (node.results.size() != 1) return std::nullopt;
  if (is(&node, kDiv)) return match(graph, node.operands[0], graph.producer(node.operands[1]));
  for (size_t side = 0; side < 2 && is(&node, kMul); ++side) {
    const Node* inverse = graph.producer(node.operands[1 - side]);
    if (is(inverse, kReciprocal))
      return match(graph, node.operands[side], graph.producer(inverse->operands[0]));
  }
  return std::nullopt;
}

}  // namespace revenant::graph
