#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/format/enums.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::Unary::Kind;
using enum ops::Binary::Kind;

TensorDef constant_value(NodeReader& node) {
  const auto of = [](Tensor values) { return TensorDef{{}, std::move(values), {}}; };
  for (const std::string_view name : {"value", "sparse_value"}) {
    if (const auto* value = node.find<TensorDef>(name)) return *value;
  }
  if (const auto* value = node.find<int64_t>("value_int")) return of(tensor(Ints{*value}, Shape{}));
  if (const auto* values = node.find<Ints>("value_ints")) return of(tensor(*values));
  if (const auto* value = node.find<double>("value_float")) {
    return of(tensor(std::vector{static_cast<float>(*value)}, Shape{}));
  }
  if (const auto* values = node.find<std::vector<double>>("value_floats")) {
    return of(tensor(*values).to(kFloat32));
  }
  if (node.attribute("value_string") != nullptr || node.attribute("value_strings") != nullptr) {
    return {{}, {}, "string"};
  }
  bad_format("has no value");
}

ValueIds constant(NodeReader& node) { return {node.constant(constant_value(node))}; }

ValueIds constant_of_shape(NodeReader& node) {
  const auto* given = node.find<TensorDef>("value");
  if (given != nullptr && !given->tensor.defined()) {
    fail(ErrorKind::kUnsupported, "dtype ", given->unsupported_type);
  }
  const ValueId value = given != nullptr ? node.constant(*given) : node.scalar(0, kFloat32);
  return {node.add(ops::Full{}, {value, node.input(0)})};
}

ValueIds range(NodeReader& node) {
  node.integer("stash_type", 1);  // 16-bit floats always count in float32.
  node.widen_floats();
  const ValueId start = node.input(0);
  const ValueId limit = node.input(1);
  const ValueId delta = node.input(2);
  const DType dtype = node.dtype(start);
  if (!is_floating_point(dtype)) {
    const ValueIds bounds{node.cast(start, kInt64), node.cast(limit, kInt64),
                          node.cast(delta, kInt64)};
    return {node.cast(node.add(ops::Arange{}, bounds), dtype)};
  }
  const ValueId span = node.cast(node.apply(kSub, limit, start), kFloat64);
  const ValueId count = node.apply(kCeil, node.apply(kDiv, span, node.cast(delta, kFloat64)));
  const ValueId steps =
      node.add(ops::Arange{}, {node.list({0}), node.cast(count, kInt64), node.list({1})});
  return {node.apply(kAdd, node.apply(kMul, node.cast(steps, dtype), delta), start)};
}

ValueIds shape(NodeReader& node) {
  const ops::ShapeOf op{node.integer("start", 0), node.integer("end", INT64_MAX)};
  return {node.add(op, {node.input(0)})};
}

ValueIds size(NodeReader& node) {
  const ValueId sizes = node.add(ops::ShapeOf{}, {node.input(0)});
  return {node.add(ops::Reduce{ops::Reduce::Kind::kProd}, {sizes})};
}

ValueIds identity(NodeReader& node) {
  if (node.sequence_of(node.any_input(0)) != nullptr) return {node.any_input(0)};
  return {node.add(ops::Identity{}, {node.input(0)})};
}

template <typename Struct>
ValueIds with_two_inputs(NodeReader& node) {
  return {node.add(Struct{}, {node.input(0), node.input(1)})};
}

ValueIds reshape(NodeReader& node) {
  return {node.add(ops::Reshape{!node.flag("allowzero")}, {node.input(0), node.input(1)})};
}

ValueIds flatten(NodeReader& node) {
  return {node.add(ops::Flatten{node.integer("axis", 1)}, {node.input(0)})};
}

ValueIds transpose(NodeReader& node) {
  return {node.add(ops::Permute{node.ints("perm")}, {node.input(0)})};
}

ValueIds squeeze(NodeReader& node) {
  return {node.add(ops::Squeeze{}, {node.input(0), node.list_input(1, "axes", 13)})};
}

ValueIds unsqueeze(NodeReader& node) {
  return {node.add(ops::Unsqueeze{}, {node.input(0), node.list_input(1, "axes", 13, true)})};
}

ValueIds slice(NodeReader& node) {
  return {node.add(
      ops::Slice{},
      {node.input(0), node.list_input(1, "starts", 10, true), node.list_input(2, "ends", 10, true),
       node.list_input(3, "axes", 10), node.opset() >= 10 ? node.optional_input(4) : kAbsent})};
}

ValueIds split(NodeReader& node) {
  const int64_t parts = std::ssize(node.def().outputs);
  const int64_t declared = node.integer("num_outputs", parts);
  if (parts == 0) bad_format("needs at least one output");
  if (declared != parts)
    bad_format("num_outputs is ", declared, ", but it has ", parts, " outputs");
  return node.add_many(ops::Split{node.integer("axis", 0), parts},
                       {node.input(0), node.list_input(1, "split", 13)},
                       static_cast<size_t>(parts));
}

ValueIds concat(NodeReader& node) {
  node.input(0);
  return {node.add(ops::Concat{node.required<int64_t>("axis")}, node.inputs())};
}

ValueIds pad(NodeReader& node) {
  const ops::Pad op{node.choice("mode", kPadModes, ops::Pad::Mode::kConstant)};
  const ValueId x = node.input(0);
  const ValueId pads = node.list_input(1, "pads", 11, true);
  const bool has_inputs = node.opset() >= 11;
  ValueId value = has_inputs ? node.optional_input(2) : kAbsent;
  if (value == kAbsent) value = node.scalar(has_inputs ? 0 : node.real("value", 0), node.dtype(x));
  return {node.add(op, {x, pads, value, node.opset() >= 18 ? node.optional_input(3) : kAbsent})};
}

template <typename Struct>
ValueIds gather_along_axis(NodeReader& node) {
  return {node.add(Struct{node.integer("axis", 0)}, {node.input(0), node.input(1)})};
}

ValueIds gather_nd(NodeReader& node) {
  return {node.add(ops::GatherND{node.integer("batch_dims", 0)}, {node.input(0), node.input(1)})};
}

ops::ScatterReduction scatter_reduction(NodeReader& node) {
  return node.choice("reduction", kScatterReductions, ops::ScatterReduction::kReplace);
}

ValueIds scatter_elements(NodeReader& node) {
  const ops::ScatterElements op{node.integer("axis", 0), scatter_reduction(node)};
  return {node.add(op, {node.input(0), node.input(1), node.input(2)})};
}

ValueIds scatter_nd(NodeReader& node) {
  const ops::ScatterND op{scatter_reduction(node)};
  return {node.add(op, {node.input(0), node.input(1), node.input(2)})};
}

ValueIds trilu(NodeReader& node) {
  const ValueId x = node.input(0);
  const auto positions = [&](const ops::ShapeOf& axis) {
    return node.add(ops::Arange{}, {node.list({0}), node.add(axis, {x}), node.list({1})});
  };
  const ValueId rows = node.add(ops::Unsqueeze{}, {positions({-2, -1}), node.list({1})});
  const ValueId diagonals = node.apply(kSub, positions({-1, INT64_MAX}), rows);
  const ValueId first = node.optional_input(1) != kAbsent ? node.input(1) : node.scalar(0, kInt64);
  const ValueId kept =
      node.apply(node.flag("upper", true) ? kGreaterEqual : kLessEqual, diagonals, first);
  return {node.add(ops::Where{}, {kept, x, node.scalar(0, node.dtype(x))})};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Concat", concat},
    {"Constant", constant, "A sparse value is made dense"},
    {"ConstantOfShape", constant_of_shape},
    {"Expand", with_two_inputs<ops::Expand>},
    {"Flatten", flatten},
    {"Gather", gather_along_axis<ops::Gather>},
    {"GatherElements", gather_along_axis<ops::GatherElements>},
    {"GatherND", gather_nd},
    {"Identity", identity},
    {"Pad", pad},
    {"Range", range},
    {"Reshape", reshape},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_nd},
    {"Shape", shape},
    {"Size", size},
    {"Slice", slice},
    {"Split", split},
    {"Squeeze", squeeze},
    {"Tile", with_two_inputs<ops::Tile>},
    {"Transpose", transpose},
    {"Trilu", trilu},
    {"Unsqueeze", unsqueeze},
});

}  // namespace

Operators shaping_operators() { return kOperators; }

}  // namespace revenant::onnx
