// The ONNX nodes for each op. Internal.
#pragma once

#include <optional>
#include <string>

#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::onnx {

// One node's operands, in the forms that ONNX wants them in.
class NodeWriter {
 public:
  NodeWriter(Exporter& exporter, const graph::Node& node) : out(exporter), node(node) {}

  ValueId id(size_t index) const;
  bool has(size_t index) const { return id(index) != kAbsent; }
  DType dtype(size_t index) const { return out.value(id(index)).dtype; }
  std::optional<size_t> rank(size_t index) const;
  // Nothing unless the size is known, perhaps as a symbol.
  std::optional<Dim> size(size_t index, size_t axis) const;

  // Each gives an empty name for an absent operand.
  std::string operand(size_t index) const { return out.name(id(index)); }
  std::string operand_as(size_t index, DType dtype) const;
  // As an int64 vector.
  std::string list(size_t index) const;
  // Its one element, with no axes.
  std::string scalar(size_t index) const;
  // All of them, as they are.
  Names operands() const;

  Exporter& out;
  const graph::Node& node;
};

// Adds the nodes for any op, and gives the names of its results.
Names emit_node(const NodeWriter& in);

// elementwise.cc
Names emit(const ops::Cast& op, const NodeWriter& in);
Names emit(const ops::BitCast& op, const NodeWriter& in);
Names emit(const ops::Unary& op, const NodeWriter& in);
Names emit(const ops::Binary& op, const NodeWriter& in);
Names emit(const ops::Where& op, const NodeWriter& in);

// shaping.cc
Names emit(const ops::Identity& op, const NodeWriter& in);
Names emit(const ops::Copy& op, const NodeWriter& in);
Names emit(const ops::Reshape& op, const NodeWriter& in);
Names emit(const ops::Flatten& op, const NodeWriter& in);
Names emit(const ops::Permute& op, const NodeWriter& in);
Names emit(const ops::MoveAxis& op, const NodeWriter& in);
Names emit(const ops::Slice& op, const NodeWriter& in);
Names emit(const ops::Expand& op, const NodeWriter& in);
Names emit(const ops::Squeeze& op, const NodeWriter& in);
Names emit(const ops::Unsqueeze& op, const NodeWriter& in);
Names emit(const ops::Split& op, const NodeWriter& in);
Names emit(const ops::Unfold& op, const NodeWriter& in);
Names emit(const ops::Full& op, const NodeWriter& in);
Names emit(const ops::Concat& op, const NodeWriter& in);
Names emit(const ops::SliceScatter& op, const NodeWriter& in);
Names emit(const ops::Tile& op, const NodeWriter& in);
Names emit(const ops::Pad& op, const NodeWriter& in);
Names emit(const ops::Sizes& op, const NodeWriter& in);
Names emit(const ops::ShapeOf& op, const NodeWriter& in);
Names emit(const ops::Arange& op, const NodeWriter& in);
Names emit(const ops::Gather& op, const NodeWriter& in);
Names emit(const ops::GatherElements& op, const NodeWriter& in);
Names emit(const ops::GatherND& op, const NodeWriter& in);
Names emit(const ops::ScatterElements& op, const NodeWriter& in);
Names emit(const ops::ScatterND& op, const NodeWriter& in);

// reductions.cc
Names emit(const ops::Reduce& op, const NodeWriter& in);
Names emit(const ops::ArgReduce& op, const NodeWriter& in);
Names emit(const ops::CumSum& op, const NodeWriter& in);
Names emit(const ops::Softmax& op, const NodeWriter& in);
Names emit(const ops::TopK& op, const NodeWriter& in);

// layers.cc
AttributeDefs attributes_of(const ops::Conv& op, const NodeWriter& in);
Names emit(const ops::MatMul& op, const NodeWriter& in);
Names emit(const ops::Linear& op, const NodeWriter& in);
Names emit(const ops::Conv& op, const NodeWriter& in);
Names emit(const ops::ConvTranspose& op, const NodeWriter& in);
Names emit(const ops::Pool& op, const NodeWriter& in);
Names emit(const ops::LayerNorm& op, const NodeWriter& in);
Names emit(const ops::BatchNorm& op, const NodeWriter& in);

// signals.cc
Names emit(const ops::Dft& op, const NodeWriter& in);
Names emit(const ops::Resize& op, const NodeWriter& in);

// quantized.cc
Names emit(const ops::Quantize& op, const NodeWriter& in);
Names emit(const ops::Dequantize& op, const NodeWriter& in);
Names emit(const ops::DynamicQuantize& op, const NodeWriter& in);
Names emit(const ops::QuantizedMatMul& op, const NodeWriter& in);
Names emit(const ops::QuantizedConv& op, const NodeWriter& in);

// recurrent.cc
Names emit(const ops::Recurrent& op, const NodeWriter& in);

// projected_lstm.cc: one layer, from time-major `x` and the layer's own states, which may be
// absent. Gives the output as [time, batch, directions * size], h_n and c_n.
Names emit_projected_layer(const ops::Recurrent& op, const NodeWriter& in, int64_t layer,
                           const std::string& x, const Names& states);

}  // namespace revenant::onnx
