// Quantised operators. Most are their float operator between a Dequantize and a Quantize, which
// fuse_quantized turns into a product of integers.
#include <algorithm>
#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/quantized.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

bool is_byte(DType dtype) { return dtype == kInt8 || dtype == kUInt8; }

// A scale or a zero point that broadcasts against x, for what the ops do not take.
Term spread(NodeReader& node, Term parameter, Term x, int64_t axis) {
  if (!parameter.is_present()) return parameter;
  if (node.integer("block_size", 0) == 0) return parameter.along(axis, x);
  return parameter.gather(axis, x.size(axis).range() / node.count("block_size"));
}

ValueIds quantize_linear(NodeReader& node) {
  const Term x = node.term(0).to(kFloat32);
  const Term scale = node.term(1).to(kFloat32);
  const Term zero = node.optional_term(2);
  const DType dtype =
      dtype_attribute(node, "output_dtype", zero.is_present() ? zero.dtype() : kUInt8);
  const int64_t axis = node.axis(1);
  node.flag("saturate");         // Concerns only 8-bit floats.
  node.integer("precision", 0);  // The division is always in float32.
  if (!is_byte(dtype) && dtype != kInt16) bad_format("cannot quantise to ", dtype);
  if (node.integer("block_size", 0) == 0 && is_byte(dtype))
    return {x.then(ops::Quantize{dtype, axis}, {scale, zero}).id};
  const Term y =
      ops::quantized(x, spread(node, scale, x, axis), spread(node, zero, x, axis), dtype);
  return {y.reshape({x.sizes()}).id};
}

// The three inputs from `first` on.
ValueId dequantize(NodeReader& node, size_t first, int64_t axis = 1) {
  const Term x = node.term(first);
  const Term y =
      x.then(ops::Dequantize{axis}, {node.term(first + 1), node.optional_term(first + 2)});
  return node.with_sizes_of(y.id, x.id);
}

ValueIds dequantize_linear(NodeReader& node) {
  const Term x = node.term(0);
  const Term scale = node.term(1);
  const DType dtype = dtype_attribute(node, "output_dtype", node.given_dtype(1));
  const int64_t axis = node.axis(1);
  if (node.integer("block_size", 0) == 0 && x.dtype() != kInt16)
    return {node.cast(dequantize(node, 0, axis), dtype)};
  const Term y = ops::dequantized(x, spread(node, scale, x, axis),
                                  spread(node, node.optional_term(2), x, axis));
  return {y.reshape({x.sizes()}).to(dtype).id};
}

// By the scale and the zero point from input `first` on. Without a zero point, it gives
// `otherwise`.
ValueIds requantize(NodeReader& node, ValueId y, size_t first, DType otherwise) {
  const Term zero = node.optional_term(first + 1);
  const ops::Quantize op{zero.is_present() ? zero.dtype() : otherwise};
  return {Term{&node, y}.then(op, {node.term(first), zero}).id};
}

// The same, for an operator whose result has the dtype of its first input.
ValueIds requantize(NodeReader& node, ValueId y, size_t first) {
  return requantize(node, y, first, node.dtype(node.input(0)));
}

ValueIds dynamic_quantize(NodeReader& node) {
  return node.add_many(ops::DynamicQuantize{}, {node.input(0)}, 3);
}

ValueIds integer_operands(NodeReader& node) {
  return {node.input(0), node.input(1), node.optional_input(2), node.optional_input(3)};
}

ValueIds matmul_integer(NodeReader& node) {
  return {node.add(ops::QuantizedMatMul{}, integer_operands(node))};
}

ValueIds conv_integer(NodeReader& node) {
  const Ints kernel = node.ints("kernel_shape");
  const std::optional<Shape>& weight = node.sizes(node.input(1));
  if (!kernel.empty() && weight && weight->size() > 2 &&
      std::ranges::none_of(*weight, &Dim::is_symbolic) &&
      to_ints(std::span(*weight).subspan(2)) != kernel)
    bad_format("kernel_shape is ", kernel, ", but the weight is ", *weight);
  const ops::QuantizedConv op{{}, {window_of(node), node.integer("group", 1)}};
  return {node.add(op, integer_operands(node))};
}

// An int32 bias, which counts in steps of the product of two scales.
ValueId dequantize_bias(Term bias, Term step) {
  return bias.is_present() ? (bias.to(kFloat32) * step).id : kAbsent;
}

ValueIds qlinear_conv(NodeReader& node) {
  const ValueIds inputs{dequantize(node, 0), dequantize(node, 3, 0),
                        dequantize_bias(node.optional_term(8), node.term(1) * node.term(4))};
  return requantize(node, node.convert_as("Conv", inputs)[0], 6);
}

ValueIds qlinear_matmul(NodeReader& node) {
  return requantize(
      node, node.convert_as("MatMul", {dequantize(node, 0, -2), dequantize(node, 3, -1)})[0], 6);
}

ValueIds qgemm(NodeReader& node) {
  const ValueIds inputs{
      dequantize(node, 0), dequantize(node, 3, node.flag("transB") ? 0 : 1),
      dequantize_bias(node.optional_term(6), node.term(1) * node.term(4) * node.real("alpha", 1))};
  const ValueIds y = node.convert_as("Gemm", inputs);
  return node.optional_input(7) != kAbsent ? requantize(node, y[0], 7) : y;
}

ValueIds dynamic_quantize_matmul(NodeReader& node) {
  return {node.add(ops::QuantizedMatMul{},
                   {node.input(0), node.input(1), kAbsent, node.optional_input(3), node.input(2),
                    node.optional_input(4)})};
}

ValueIds matmul_integer_to_float(NodeReader& node) {
  const Term sums = node.term(0).then(ops::QuantizedMatMul{},
                                      {node.term(1), node.optional_term(4), node.optional_term(5)});
  const Term y = sums.to(kFloat32) * (node.term(2) * node.term(3));
  const Term bias = node.optional_term(6);
  return {(bias.is_present() ? y + bias : y).to(node.given_dtype(2)).id};
}

// The float operator's name: "Add" for "QLinearAdd".
std::string_view plain_name(const NodeReader& node) {
  return std::string_view(node.def().op_type).substr(std::string_view("QLinear").size());
}

template <size_t kInputs>
ValueIds qlinear(NodeReader& node) {
  ValueIds inputs;
  for (size_t i = 0; i < kInputs; ++i) inputs.push_back(dequantize(node, 3 * i));
  return requantize(node, node.convert_as(plain_name(node), inputs)[0], 3 * kInputs);
}

ValueIds qlinear_pool(NodeReader& node) {
  const int64_t channels = node.flag("channels_last") ? -1 : 1;
  const Term x = Term{&node, dequantize(node, 0)}.move_axis(channels, 1);
  const Term y{&node, node.convert_as(plain_name(node), {x.id})[0]};
  return requantize(node, y.move_axis(1, channels).id, 3);
}

ValueIds qlinear_softmax(NodeReader& node) {
  const Term x{&node, dequantize(node, 0)};
  const int64_t axis = node.axis(-1);
  const Term y = node.required<int64_t>("opset") >= 13
                     ? x.then(ops::Softmax{axis})
                     : x.then(ops::Flatten{axis}).then(ops::Softmax{1}).reshape({x.sizes()});
  return requantize(node, y.id, 3);
}

ValueIds qlinear_concat(NodeReader& node) {
  ValueIds parts;
  for (size_t first = 2; first < node.operands().size(); first += 3)
    parts.push_back(dequantize(node, first));
  return requantize(node, node.convert_as("Concat", parts)[0], 0, node.dtype(node.input(2)));
}

ValueIds qlinear_where(NodeReader& node) {
  const ValueId y =
      node.add(ops::Where{}, {node.input(0), dequantize(node, 1), dequantize(node, 4)});
  return requantize(node, y, 7, node.dtype(node.input(1)));
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConvInteger", conv_integer},
    {"DequantizeLinear", dequantize_linear},
    {"DynamicQuantizeLinear", dynamic_quantize},
    {"MatMulInteger", matmul_integer},
    {"QLinearConv", qlinear_conv},
    {"QLinearMatMul", qlinear_matmul},
    {"QuantizeLinear", quantize_linear, "To int8, uint8 or int16. It divides in float32."},
    {"com.microsoft.DequantizeLinear", dequantize_linear},
    {"com.microsoft.DynamicQuantizeMatMul", dynamic_quantize_matmul},
    {"com.microsoft.MatMulIntegerToFloat", matmul_integer_to_float},
    {"com.microsoft.QGemm", qgemm},
    {"com.microsoft.QLinearAdd", qlinear<2>},
    {"com.microsoft.QLinearAveragePool", qlinear_pool},
    {"com.microsoft.QLinearConcat", qlinear_concat},
    {"com.microsoft.QLinearGlobalAveragePool", qlinear_pool},
    {"com.microsoft.QLinearLeakyRelu", qlinear<1>},
    {"com.microsoft.QLinearMul", qlinear<2>},
    {"com.microsoft.QLinearSigmoid", qlinear<1>},
    {"com.microsoft.QLinearSoftmax", qlinear_softmax},
    {"com.microsoft.QLinearWhere", qlinear_where},
    {"com.microsoft.QuantizeLinear", quantize_linear},
});

}  // namespace

Operators quantized_operators() { return kOperators; }

}  // namespace revenant::onnx
