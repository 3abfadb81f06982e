#include "revenant/export/onnx/emit/ops.h"

namespace revenant::onnx {
namespace {

using enum ops::QuantizedProduct::Operand;

// `by_channel` makes a vector broadcast along the result's channels.
template <typename ByChannel>
Names product(const char* op_type, const AttributeDefs& attributes, const NodeWriter& in,
              const ByChannel& by_channel) {
  Exporter& out = in.out;
  Names inputs{in.operand(kX), in.operand(kWeight), in.operand(kXZero), in.operand(kWeightZero)};
  std::string scale = in.operand(kScale);
  if (in.dtype(kX) == kFloat32) {
    const Names made = out.add_many("DynamicQuantizeLinear", {inputs[kX]}, {}, 3);
    inputs[kX] = made[0];
    scale = out.add("Mul", {made[1], scale});
    inputs[kXZero] = made[2];
  }
  const std::string sums = out.add(op_type, inputs, attributes);
  if (!in.has(kScale)) return {sums};
  const std::string y = out.add("Mul", {out.cast(sums, kInt32, kFloat32), by_channel(scale)});
  return {in.has(kBias) ? out.add("Add", {y, by_channel(in.operand(kBias))}) : y};
}

}  // namespace

Names emit(const ops::Quantize& op, const NodeWriter& in) {
  Exporter& out = in.out;
  // The zero point tells the dtype.
  const std::string zero =
      in.has(2) ? in.operand(2)
                : out.add("Expand", {out.scalar(0, op.dtype), out.add("Shape", {in.operand(1)})});
  return {out.add("QuantizeLinear", {in.operand(0), in.operand(1), zero}, {{"axis", op.axis}})};
}

Names emit(const ops::Dequantize& op, const NodeWriter& in) {
  return {in.out.add("DequantizeLinear", in.operands(), {{"axis", op.axis}})};
}

Names emit(const ops::DynamicQuantize& /*op*/, const NodeWriter& in) {
  return in.out.add_many("DynamicQuantizeLinear", in.operands(), {}, 3);
}

Names emit(const ops::QuantizedMatMul& /*op*/, const NodeWriter& in) {
  return product("MatMulInteger", {}, in, [](const std::string& vector) { return vector; });
}

Names emit(const ops::QuantizedConv& op, const NodeWriter& in) {
  Exporter& out = in.out;
  return product("ConvInteger", attributes_of(op.conv, in), in, [&](const std::string& vector) {
    const std::string spatial_axes =
        out.add("Shape", {out.shape(in.operand(kWeight), 2, INT64_MAX)});
    return out.add(
        "Reshape",
        {vector, out.concat({out.list({-1}), out.add("Expand", {out.integer(1), spatial_axes})})});
  });
}

}  // namespace revenant::onnx
