#include "revenant/tensor/functions/shaping.h"
#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/ops.h"
#include "revenant/export/onnx/format/enums.h"

namespace revenant::onnx {
namespace {

// Slices `x` by the bounds that start at operand `first`.
std::string sliced(const NodeWriter& in, const std::string& x, size_t first) {
  return in.out.add(
      "Slice", {x, in.list(first), in.list(first + 1), in.list(first + 2), in.list(first + 3)});
}

std::string scatter(const char* op_type, ops::ScatterReduction reduction, AttributeDefs attributes,
                    const NodeWriter& in) {
  DType dtype = in.dtype(0);
  if (reduction != ops::ScatterReduction::kReplace) {
    attributes.push_back({"reduction", std::string(name_in(kScatterReductions, reduction))});
    if (dtype == kBool) dtype = kInt32;
  }
  const Names inputs{in.operand_as(0, dtype), in.operand_as(1, kInt64), in.operand_as(2, dtype)};
  return in.out.cast(in.out.add(op_type, inputs, std::move(attributes)), dtype, in.dtype(0));
}

}  // namespace

Names emit(const ops::Identity& /*op*/, const NodeWriter& in) { return {in.operand(0)}; }

Names emit(const ops::Copy& /*op*/, const NodeWriter& in) { return {in.operand(0)}; }

Names emit(const ops::Reshape& op, const NodeWriter& in) {
  AttributeDefs attributes;
  if (!op.zero_keeps_size) attributes.push_back(flag("allowzero", true));
  return {in.out.add("Reshape", {in.operand(0), in.list(1)}, attributes)};
}

Names emit(const ops::Flatten& op, const NodeWriter& in) {
  return {in.out.add("Flatten", in.operands(), {{"axis", op.axis}})};
}

Names emit(const ops::Permute& op, const NodeWriter& in) {
  if (op.order.empty()) return {in.out.add("Transpose", in.operands())};
  Ints order = op.order;
  for (int64_t& axis : order) axis += axis < 0 ? std::ssize(order) : 0;
  return {in.out.transpose(in.operand(0), order)};
}

// At an unknown rank, the axes fall into four runs, of which the middle two swap.
Names emit(const ops::MoveAxis& op, const NodeWriter& in) {
  if (const std::optional<size_t> rank = in.rank(0))
    return emit(op.at_rank(static_cast<int64_t>(*rank)), in);
  Exporter& out = in.out;
  const std::string sizes = out.add("Shape", {in.operand(0)});
  const std::string rank = out.add("Shape", {sizes});
  const std::string one = out.list({1});
  // The gather wraps a negative axis, and refuses one that is out of range.
  const std::string axes =
      out.add("Range", {out.integer(0), out.add("Size", {sizes}), out.integer(1)});
  const std::string from = out.add("Gather", {axes, out.list({op.from})});
  const std::string to = out.add("Gather", {axes, out.list({op.to})});
  const Names borders{
      out.list({0}), out.add("Min", {from, to}),
      out.add("Where", {out.add("Less", {from, to}), out.add("Add", {from, one}), from}),
      out.add("Add", {out.add("Max", {from, to}), one}), rank};
  Names runs;
  Names counts;
  for (size_t i = 0; i + 1 < borders.size(); ++i) {
    runs.push_back(out.add("Slice", {sizes, borders[i], borders[i + 1]}));
    counts.push_back(out.add("ReduceProd", {runs.back()}));
  }
  const auto reshaped = [&](const std::string& x, const Names& parts) {
    return out.add("Reshape", {x, out.concat(parts)}, {flag("allowzero", true)});
  };
  return {reshaped(out.transpose(reshaped(in.operand(0), counts), {0, 2, 1, 3}),
                   {runs[0], runs[2], runs[1], runs[3]})};
}

Names emit(const ops::Slice& /*op*/, const NodeWriter& in) {
  return {sliced(in, in.operand(0), 1)};
}

Names emit(const ops::Expand& /*op*/, const NodeWriter& in) {
  return {in.out.add("Expand", {in.operand(0), in.list(1)})};
}

Names emit(const ops::Squeeze& /*op*/, const NodeWriter& in) {
  return {in.out.add("Squeeze", {in.operand(0), in.list(1)})};
}

Names emit(const ops::Unsqueeze& /*op*/, const NodeWriter& in) {
  return {in.out.add("Unsqueeze", {in.operand(0), in.list(1)})};
}

Names emit(const ops::Split& op, const NodeWriter& in) {
  AttributeDefs attributes{{"axis", op.axis}};
  if (!in.has(1)) attributes.push_back({"num_outputs", op.parts});
  return in.out.add_many("Split", {in.operand(0), in.list(1)}, attributes, in.node.results.size());
}

Names emit(const ops::Unfold& op, const NodeWriter& in) {
  if (!in.rank(0)) fail(ErrorKind::kUnsupported, "unfold needs a known rank to be written as ONNX");
  Exporter& out = in.out;
  const auto rank = static_cast<int64_t>(*in.rank(0));
  const auto axis = static_cast<int64_t>(wrap_axis(op.axis, rank));
  const std::string length = out.add("Squeeze", {out.shape(in.operand(0), axis, axis + 1)});
  const std::string limit = out.add("Sub", {length, out.integer(op.size - 1)});
  const std::string starts = out.add("Range", {out.integer(0), limit, out.integer(op.step)});
  const std::string within =
      out.add("Range", {out.integer(0), out.integer(op.size), out.integer(1)});
  const std::string indices =
      out.add("Add", {out.add("Unsqueeze", {starts, out.list({1})}), within});
  const std::string windows = out.add("Gather", {in.operand(0), indices}, {{"axis", axis}});
  if (axis == rank - 1) return {windows};
  Ints order;
  for (int64_t i = 0; i <= rank; ++i) {
    if (i != axis + 1) order.push_back(i);
  }
  order.push_back(axis + 1);
  return {out.transpose(windows, order)};
}

Names emit(const ops::Full& /*op*/, const NodeWriter& in) {
  const Tensor value = in.out.constant_of(in.id(0));
  if (!value.defined()) return {in.out.add("Expand", {in.scalar(0), in.list(1)})};
  const TensorDef element{{}, reshape(value, {1}), {}};
  return {in.out.add("ConstantOfShape", {in.list(1)}, {{"value", element}})};
}

Names emit(const ops::Concat& op, const NodeWriter& in) {
  return {in.out.concat(in.operands(), op.axis)};
}

// Slicing the elements' own positions tells where the source goes, at any rank and with any step.
Names emit(const ops::SliceScatter& /*op*/, const NodeWriter& in) {
  Exporter& out = in.out;
  const std::string x = in.operand(0);
  const std::string sizes = out.add("Shape", {x});
  const auto like_x = [&](const std::string& flat) {
    return out.add("Reshape", {flat, sizes}, {flag("allowzero", true)});
  };
  const std::string all = out.add("Range", {out.integer(0), out.add("Size", {x}), out.integer(1)});
  const std::string chosen = sliced(in, like_x(all), 2);
  const std::string source = out.add("Expand", {in.operand(1), out.add("Shape", {chosen})});
  return {like_x(out.add("ScatterElements", {out.flat(x), out.flat(chosen), out.flat(source)}))};
}

Names emit(const ops::Tile& /*op*/, const NodeWriter& in) {
  return {in.out.add("Tile", {in.operand(0), in.list(1)})};
}

Names emit(const ops::Pad& op, const NodeWriter& in) {
  const std::string value = op.mode == ops::Pad::Mode::kConstant ? in.scalar(2) : "";
  return {in.out.add("Pad", {in.operand(0), in.list(1), value, in.list(3)},
                     {{"mode", std::string(name_in(kPadModes, op.mode))}})};
}

Names emit(const ops::Sizes& op, const NodeWriter& in) { return {in.out.compute(op.values)}; }

Names emit(const ops::ShapeOf& op, const NodeWriter& in) {
  return {in.out.shape(in.operand(0), op.start, op.end)};
}

Names emit(const ops::Arange& /*op*/, const NodeWriter& in) {
  return {in.out.add("Range", {in.scalar(0), in.scalar(1), in.scalar(2)})};
}

Names emit(const ops::Gather& op, const NodeWriter& in) {
  const std::string indices =
      op.refuse_negative ? refuse_negative(in.out, in.operand(1), in.dtype(1)) : in.operand(1);
  return {in.out.add("Gather", {in.operand(0), indices}, {{"axis", op.axis}})};
}

Names emit(const ops::GatherElements& op, const NodeWriter& in) {
  return {in.out.add("GatherElements", in.operands(), {{"axis", op.axis}})};
}

Names emit(const ops::GatherND& op, const NodeWriter& in) {
  return {in.out.add("GatherND", {in.operand(0), in.operand_as(1, kInt64)},
                     {{"batch_dims", op.batch_dims}})};
}

Names emit(const ops::ScatterElements& op, const NodeWriter& in) {
  return {scatter("ScatterElements", op.reduction, {{"axis", op.axis}}, in)};
}

Names emit(const ops::ScatterND& op, const NodeWriter& in) {
  return {scatter("ScatterND", op.reduction, {}, in)};
}

}  // namespace revenant::onnx
