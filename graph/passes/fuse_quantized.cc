#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/quantized.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

using enum ops::QuantizedProduct::Operand;

template <typename Struct>
const Node* made_by(const GraphView& graph, ValueId value) {
  const Node* node = value != kAbsent ? graph.producer(value) : nullptr;
  return node != nullptr && node->op.as<Struct>() != nullptr ? node : nullptr;
}

// A Dequantize of bytes, whose scale and zero point are constants.
struct Dequantized {
  ValueId bytes;
  Tensor scale;
  ValueId zero;
  int64_t axis;
  bool has_one_scale;

  static std::optional<Dequantized> of(const GraphView& graph, ValueId value) {
    const Node* node = made_by<ops::Dequantize>(graph, value);
    if (node == nullptr) return std::nullopt;
    const DType dtype = graph.dtype(node->operands[0]);
    const Tensor scale = graph.constant(node->operands[1]);
    const ValueId zero = operand(*node, 2);
    const Tensor zeros = zero != kAbsent ? graph.constant(zero) : scale;
    if ((dtype != kInt8 && dtype != kUInt8) || !scale.defined() || !zeros.defined() ||
        scale.dtype() != kFloat32 || scale.dim() > 1)
      return std::nullopt;
    return Dequantized{node->operands[0], scale, zero, node->op.as<ops::Dequantize>()->axis,
                       scale.numel() == 1 && zeros.numel() == 1};
  }
};

std::optional<Patch> fuse_static(const GraphView& graph, const Node& node) {
  const auto* conv = node.op.as<ops::Conv>();
  const bool is_linear = node.op.as<ops::Linear>() != nullptr;
  if (conv == nullptr && !is_linear && node.op.as<ops::MatMul>() == nullptr) return std::nullopt;
  const std::optional<Dequantized> x = Dequantized::of(graph, node.operands[0]);
  // Gemm's weight may be turned on its way to a Linear.
  const Node* turn = conv == nullptr ? made_by<ops::Permute>(graph, node.operands[1]) : nullptr;
  if (turn != nullptr && turn->op.as<ops::Permute>()->order != Ints{1, 0}) return std::nullopt;
  const bool has_channels_first = conv != nullptr || is_linear == (turn == nullptr);
  const std::optional<Dequantized> weight =
      Dequantized::of(graph, turn != nullptr ? turn->operands[0] : node.operands[1]);
  if (!x || !weight || !x->has_one_scale) return std::nullopt;
  const Tensor bytes = graph.constant(weight->bytes);
  if (!bytes.defined() || (conv == nullptr && bytes.dim() != 2)) return std::nullopt;
  const int64_t channel_axis = has_channels_first ? 0 : 1;
  if (!weight->has_one_scale && weight->axis != channel_axis &&
      weight->axis != channel_axis - bytes.dim())
    return std::nullopt;

  Patch patch;
  const ValueId matrix = patch.builder.constant(
      conv == nullptr && has_channels_first ? transpose(bytes, 0, 1) : bytes);
  const ValueIds operands{patch.tap(graph, x->bytes),
                          matrix,
                          patch.tap(graph, x->zero),
                          patch.tap(graph, weight->zero),
                          patch.builder.constant(x->scale * weight->scale),
                          patch.tap(graph, operand(node, 2))};
  patch.results = {conv != nullptr ? patch.builder.add(ops::QuantizedConv{{}, *conv}, operands)
                                   : patch.builder.add(ops::QuantizedMatMul{}, operands)};
  return patch;
}

// cast(product(q, weight, zero)) * (scale * constant), where q, scale and zero quantise one tensor.
std::optional<Patch> fuse_dynamic(const GraphView& graph, ValueId sums, ValueId scales) {
  const Node* cast = made_by<ops::Cast>(graph, sums);
  const Node* factors = graph.producer(scales);
  if (cast == nullptr || graph.dtype(sums) != kFloat32 || !is(factors, ops::Binary::Kind::kMul))
    return std::nullopt;
  const Node* product = made_by<ops::QuantizedMatMul>(graph, cast->operands[0]);
  const bool is_matmul = product != nullptr;
  if (!is_matmul) product = made_by<ops::QuantizedConv>(graph, cast->operands[0]);
  if (product == nullptr || product->operands.size() > kScale) return std::nullopt;
  const Node* quantize = made_by<ops::DynamicQuantize>(graph, product->operands[kX]);
  if (quantize == nullptr || quantize->results.size() != 3 ||
      product->operands[kX] != quantize->results[0] ||
      operand(*product, kXZero) != quantize->results[2])
    return std::nullopt;
  const size_t side = factors->operands[0] == quantize->results[1] ? 0 : 1;
  const Tensor scale = graph.constant(factors->operands[1 - side]);
  const Tensor weight = graph.constant(product->operands[kWeight]);
  if (factors->operands[side] != quantize->results[1] || !scale.defined() || !weight.defined() ||
      weight.dim() < 2 || scale.dim() > 1 ||
      (scale.numel() != 1 && (!is_matmul || scale.numel() != weight.size(-1))))
    return std::nullopt;
  Patch patch;
  patch.results = {patch.builder.add(
      product->op,
      {patch.tap(graph, quantize->operands[0]), patch.tap(graph, product->operands[kWeight]),
       kAbsent, patch.tap(graph, operand(*product, kWeightZero)),
       patch.tap(graph, factors->operands[1 - side])})};
  return patch;
}

// An embedding dequantises only the rows that it picks.
std::optional<Patch> gather_first(const GraphView& graph, const Node& node) {
  const std::optional<Dequantized> table = Dequantized::of(graph, node.operands[0]);
  if (!table || !table->has_one_scale) return std::nullopt;
  Patch patch;
  const ValueId rows = patch.builder.add(
      node.op, {patch.tap(graph, table->bytes), patch.tap(graph, node.operands[1])});
  patch.results = {patch.builder.add(ops::Dequantize{}, {rows, patch.builder.constant(table->scale),
                                                         patch.tap(graph, table->zero)})};
  return patch;
}

}  // namespace

std::optional<Patch> fuse_quantized(const GraphView& graph, const Node& node) {
  if (node.results.size() != 1) return std::nullopt;
  if (node.op.as<ops::Gather>() != nullptr) return gather_first(graph, node);
  if (!is(&node, ops::Binary::Kind::kMul)) return fuse_static(graph, node);
  if (std::optional<Patch> patch = fuse_dynamic(graph, node.operands[0], node.operands[1]))
    return patch;
  return fuse_dynamic(graph, node.operands[1], node.operands[0]);
}

}  // namespace revenant::graph
