#include <algorithm>

#include "revenant/graph/facts.h"
#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::graph {
namespace {

// A model keeps its original weights too. Beside a larger product, scaling its result costs
// nothing.
constexpr int64_t kMostScaledBytes = int64_t{4} << 20;
// Each fold writes the views again, so their number is bounded to keep the pass linear.
constexpr size_t kMostViews = 4;

// An op with a constant weight and bias, which make each channel of its result.
struct Layer {
  const Node* node = nullptr;
  Op op;
  Tensor weight = {};
  Tensor bias = {};  // May be undefined.
  int64_t channels = 0;
};

// Where the channels are in a value.
struct ChannelAxis {
  int64_t axes_after = 0;
  std::optional<int64_t> rank = std::nullopt;
};

// y * scale + shift, with one float64 for each channel. Either may be undefined.
struct Affine {
  Tensor scale;
  Tensor shift;
};

bool is_channel_vector(const Tensor& tensor, int64_t channels) {
  return tensor.defined() && tensor.dtype() == kFloat32 &&
         same_shape(tensor.sizes(), Shape{channels});
}

bool is_finite(const Tensor& tensor) { return all(eq(tensor * 0, 0)).item<bool>(); }

// Nothing unless the node is a layer whose weight and bias suit each other.
std::optional<Layer> layer_of(const GraphView& graph, const Node& node) {
  Layer layer{&node, node.op, graph.constant(operand(node, 1)), graph.constant(operand(node, 2))};
  if (!layer.weight.defined() || layer.weight.dtype() != kFloat32 || layer.weight.numel() == 0)
    return std::nullopt;
  const int64_t rank = layer.weight.dim();
  const auto* transposed = node.op.as<ops::ConvTranspose>();
  if (node.op.as<ops::MatMul>() != nullptr && rank == 2) {
    layer.op = ops::Linear{};
    layer.weight = transpose(layer.weight, 0, 1);
  }
  if (transposed != nullptr && rank > 2) {
    if (transposed->groups < 1 || layer.weight.size(0) % transposed->groups != 0)
      return std::nullopt;
    layer.channels = layer.weight.size(1).value() * transposed->groups;
  } else if ((layer.op.as<ops::Linear>() != nullptr && rank == 2) ||
             (layer.op.as<ops::Conv>() != nullptr && rank > 2) ||
             (layer.op.as<ops::LayerNorm>() != nullptr && rank == 1 && layer.weight.numel() > 1)) {
    layer.channels = layer.weight.size(0).value();
  } else {
    return std::nullopt;
  }
  if (operand(node, 2) != kAbsent && !is_channel_vector(layer.bias, layer.channels))
    return std::nullopt;
  return layer;
}

// The node that makes `value`, if one node alone reads it, so that its meaning may change.
const Node* sole_producer(const GraphView& graph, ValueId value) {
  const Node* node = graph.producer(value);
  return node != nullptr && node->results.size() == 1 && graph.reader_count(value) == 1 ? node
                                                                                        : nullptr;
}

// Whether the node only adds, drops or reorders axes, in a way that does not depend on sizes.
bool moves_axes(const GraphView& graph, const Node& node) {
  if (node.op.as<ops::Permute>() != nullptr) return true;
  if (node.op.as<ops::Squeeze>() == nullptr && node.op.as<ops::Unsqueeze>() == nullptr)
    return false;
  const Tensor axes = graph.constant(operand(node, 1));
  return axes.defined() && axes.numel() > 0;
}

// Sends a tensor whose only axis longer than 1 is the channels' through the views.
std::optional<ChannelAxis> through_views(const GraphView& graph, const ChannelAxis& before,
                                         std::span<const Node* const> views) {
  if (before.rank.value_or(0) <= before.axes_after) return std::nullopt;
  Shape sizes(static_cast<size_t>(*before.rank), 1);
  sizes.rbegin()[before.axes_after] = 2;
  Tensor probe = zeros(sizes);
  for (const Node* view : views) {
    Tensors operands = {probe};
    if (view->operands.size() > 1) operands.push_back(graph.constant(view->operands[1]));
    const Tensors moved = fold(view->op, operands, 0);
    if (moved.empty()) return std::nullopt;
    probe = moved[0];
  }
  const auto found = std::find(probe.sizes().rbegin(), probe.sizes().rend(), 2);
  return ChannelAxis{found - probe.sizes().rbegin(), probe.dim()};
}

std::optional<ChannelAxis> channel_axis(const GraphView& graph, const Layer& layer,
                                        std::span<const Node* const> views, bool needs_rank) {
  ChannelAxis axis;
  // A convolution gives [batch, channels, positions...]; the others have the channels last.
  if (const int64_t rank = layer.weight.dim(); rank > 2) {
    axis = {rank - 2, rank};
  } else if (needs_rank || !views.empty()) {
    axis.rank = graph.rank(layer.node->results[0]);
  }
  return views.empty() ? axis : through_views(graph, axis, views);
}

// `constant` as one float64 for each channel, if broadcasting it varies nothing else.
Tensor per_channel(const Tensor& constant, const ChannelAxis& axis, int64_t channels) {
  const bool adds_axes = constant.dim() > axis.rank.value_or(axis.axes_after + 1);
  if (constant.dtype() != kFloat32 || adds_axes) return {};
  const bool is_along_channels = constant.numel() == channels && constant.dim() > axis.axes_after &&
                                 constant.size(-1 - axis.axes_after) == channels;
  if (constant.numel() != 1 && !is_along_channels) return {};
  return expand(reshape(constant, {-1}), {channels}).to(kFloat64);
}

std::optional<Affine> batch_norm_affine(const GraphView& graph, const Node& norm,
                                        const ChannelAxis& axis, int64_t channels) {
  enum Operand : uint8_t { kWeight = 1, kBias, kMean, kVariance };
  if (axis.rank != axis.axes_after + 2) return std::nullopt;
  for (const ValueId id : std::span(norm.operands).subspan(kWeight)) {
    if (id != kAbsent && !is_channel_vector(graph.constant(id), channels)) return std::nullopt;
  }
  const auto get = [&](Operand index, double absent) {
    const Tensor given = graph.constant(operand(norm, index));
    return given.defined() ? given.to(kFloat64) : full({channels}, absent, kFloat64);
  };
  Tensor scale = get(kWeight, 1);
  if (operand(norm, kVariance) != kAbsent)
    scale = scale / sqrt(get(kVariance, 1) + norm.op.as<ops::BatchNorm>()->eps);
  return Affine{scale, get(kBias, 0) - get(kMean, 0) * scale};
}

Tensor scaled_weight(const Layer& layer, const Tensor& scale) {
  // Output channels are rows, or, when transposed, the second axis within each group.
  const Tensor& weight = layer.weight;
  const auto* transposed = layer.op.as<ops::ConvTranspose>();
  const Dim groups = transposed != nullptr ? transposed->groups : weight.size(0);
  const Dim within = transposed != nullptr ? weight.size(1) : 1;
  const Tensor grouped = reshape(weight, {groups, weight.size(0) / groups, within, -1});
  return reshape(grouped * reshape(scale.to(kFloat32), {groups, 1, within, 1}), weight.sizes());
}

std::optional<Patch> folded(const GraphView& graph, const Layer& layer, const Affine& affine,
                            std::span<const Node* const> views) {
  Tensor weight = layer.weight;
  // In float64, because a large bias and a batch norm's mean nearly cancel.
  Tensor bias = (layer.bias.defined() ? layer.bias : zeros({layer.channels})).to(kFloat64);
  if (affine.scale.defined()) {
    if (weight.nbytes() > kMostScaledBytes) return std::nullopt;
    weight = scaled_weight(layer, affine.scale);
    bias = bias * affine.scale;
  }
  bias = (affine.shift.defined() ? bias + affine.shift : bias).to(kFloat32);
  // Scaled weights can overflow where the scaled result would not.
  if (affine.scale.defined() && !(is_finite(weight) && is_finite(bias))) return std::nullopt;

  Patch patch;
  Builder& out = patch.builder;
  out.set_origin(layer.node->origin);
  ValueId y = out.add(layer.op, {patch.tap(graph, layer.node->operands[0]), out.constant(weight),
                                 out.constant(bias)});
  for (const Node* view : views) {
    out.set_origin(view->origin);
    y = out.add(view->op, {y, patch.tap(graph, operand(*view, 1))});
  }
  patch.results = {y};
  return patch;
}

}  // namespace

std::optional<Patch> fold_affine(const GraphView& graph, const Node& node) {
  const bool is_norm = node.op.as<ops::BatchNorm>() != nullptr;
  const bool is_scale = is(&node, ops::Binary::Kind::kMul);
  if ((!is_norm && !is_scale && !is(&node, ops::Binary::Kind::kAdd)) || node.results.size() != 1)
    return std::nullopt;
  const size_t side = !is_norm && graph.constant(node.operands[0]).defined() ? 1 : 0;
  const Tensor constant = is_norm ? Tensor() : graph.constant(node.operands[1 - side]);
  if (!is_norm && !constant.defined()) return std::nullopt;

  std::vector<const Node*> views;
  const Node* head = sole_producer(graph, node.operands[side]);
  while (head != nullptr && views.size() < kMostViews && moves_axes(graph, *head)) {
    views.insert(views.begin(), head);
    head = sole_producer(graph, head->operands[0]);
  }
  const std::optional<Layer> layer = head != nullptr ? layer_of(graph, *head) : std::nullopt;
  if (!layer) return std::nullopt;
  const std::optional<ChannelAxis> axis =
      channel_axis(graph, *layer, views, is_norm || constant.dim() > 1);
  if (!axis) return std::nullopt;

  std::optional<Affine> affine;
  if (is_norm) {
    affine = batch_norm_affine(graph, node, *axis, layer->channels);
  } else if (const Tensor values = per_channel(constant, *axis, layer->channels);
             values.defined()) {
    affine = is_scale ? Affine{values, {}} : Affine{{}, values};
  }
  return affine ? folded(graph, *layer, *affine, views) : std::nullopt;
}

}  // namespace revenant::graph
