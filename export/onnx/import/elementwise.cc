#include <array>
#include <limits>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::Unary::Kind;
using enum ops::Binary::Kind;

template <ops::Unary::Kind kKind>
ValueIds unary(NodeReader& node) {
  return {node.apply(kKind, node.input(0))};
}

template <OpStruct Function>
ValueIds function_of_one(NodeReader& node) {
  return {node.add(Function{}, {node.input(0)})};
}

template <ops::Binary::Kind kKind>
ValueIds binary(NodeReader& node) {
  return {node.apply(kKind, node.input(0), node.input(1))};
}

template <ops::Binary::Kind kKind>
ValueIds variadic(NodeReader& node) {
  ValueId result = node.input(0);
  const ValueIds others = node.inputs(1);
  for (const ValueId other : others) result = node.apply(kKind, result, other);
  return {others.empty() ? node.add(ops::Identity{}, {result}) : result};
}

ValueIds mean(NodeReader& node) {
  const auto count = static_cast<double>(node.operands().size());
  return {node.apply_number(kDiv, variadic<kAdd>(node)[0], count)};
}

ValueIds leaky_relu(NodeReader& node) {
  return {node.add(ops::Unary{kLeakyRelu, node.real("alpha", 0.01F)}, {node.input(0)})};
}

ValueIds elu(NodeReader& node) {
  return {node.add(ops::Unary{kElu, node.real("alpha", 1)}, {node.input(0)})};
}

ValueIds selu(NodeReader& node) {
  const ValueId y = node.add(ops::Unary{kElu, node.real("alpha", 1.6732632F)}, {node.input(0)});
  return {node.apply_number(kMul, y, node.real("gamma", 1.0507010F))};
}

ValueIds celu(NodeReader& node) {
  const double alpha = node.real("alpha", 1);
  const ValueId x = node.input(0);
  const ValueId grown = node.apply(kExp, node.apply_number(kDiv, x, alpha));
  const ValueId below = node.apply_number(kMul, node.apply_number(kSub, grown, 1), alpha);
  return {node.apply(kAdd, node.apply(kRelu, x), node.apply_number(kMinimum, below, 0))};
}

ValueIds hard_sigmoid(NodeReader& node) {
  const ops::Unary op{kHardSigmoid, node.real("alpha", 0.2F), node.real("beta", 0.5)};
  return {node.add(op, {node.input(0)})};
}

ValueIds gelu(NodeReader& node) {
  static constexpr auto kForms = std::to_array<EnumName>({{kGelu, "none"}, {kGeluTanh, "tanh"}});
  const ops::Unary::Kind kind = node.choice("approximate", kForms, kGelu);
  return {node.apply(kind, node.input(0))};
}

ValueIds swish(NodeReader& node) {
  const ValueId x = node.input(0);
  const double alpha = node.real("alpha", 1);
  if (alpha == 1) return {node.apply(kSilu, x)};
  return {node.apply(kMul, x, node.apply(kSigmoid, node.apply_number(kMul, x, alpha)))};
}

ValueIds thresholded_relu(NodeReader& node) {
  const ValueId x = node.input(0);
  const ValueId passes = node.apply_number(kGreater, x, node.real("alpha", 1));
  return {node.add(ops::Where{}, {passes, x, node.scalar(0, node.dtype(x))})};
}

ValueIds tan(NodeReader& node) {
  const ValueId x = node.input(0);
  const ValueId sine = node.apply(kSin, x);
  return {node.apply(kDiv, sine, node.apply(kCos, x))};
}

ValueIds logical_xor(NodeReader& node) { return {node.apply(kNot, binary<kEqual>(node)[0])}; }

ValueIds is_nan(NodeReader& node) {
  return {node.apply(kNot, node.apply(kEqual, node.input(0), node.input(0)))};
}

ValueIds is_inf(NodeReader& node) {
  // Nothing equals NaN, so it stands for a sign that is not looked for.
  const auto equals = [&](std::string_view wanted, double sign) {
    using Limits = std::numeric_limits<double>;
    const double target = node.flag(wanted, true) ? sign * Limits::infinity() : Limits::quiet_NaN();
    return node.apply_number(kEqual, node.input(0), target);
  };
  const ValueId positive = equals("detect_positive", 1);
  return {node.apply(kOr, positive, equals("detect_negative", -1))};
}

ValueIds mod(NodeReader& node) {
  return {node.apply(node.flag("fmod") ? kFmod : kRemainder, node.input(0), node.input(1))};
}

// The exponent may have another dtype than the base, whose dtype the result has.
ValueIds power(NodeReader& node) {
  const ValueId base = node.input(0);
  const ValueId exponent = node.input(1);
  const DType dtype = node.dtype(base);
  DType common = dtype;
  if (node.dtype(exponent) != dtype) {
    const bool is_fractional = is_floating_point(node.dtype(exponent));
    if (!is_floating_point(dtype)) common = is_fractional ? kFloat64 : kInt64;
    if (node.dtype(exponent) == kFloat64) common = kFloat64;
  }
  const ValueId wide_base = node.cast(base, common);
  return {node.cast(node.apply(kPow, wide_base, node.cast(exponent, common)), dtype)};
}

ValueIds clip(NodeReader& node) {
  const ValueId x = node.input(0);
  const auto bound = [&](size_t index, std::string_view name, double fallback) {
    if (node.opset() >= 11) return node.optional_input(index);
    return node.scalar(node.real(name, fallback), node.dtype(x));
  };
  // The attributes' defaults are float32's limits whatever the dtype, so they clip infinities.
  const ValueId low = bound(1, "min", std::numeric_limits<float>::lowest());
  const ValueId high = bound(2, "max", std::numeric_limits<float>::max());
  ValueId y = low == kAbsent ? x : node.apply(kMaximum, x, low);
  if (high != kAbsent) y = node.apply(kMinimum, y, high);
  return {y == x ? node.add(ops::Identity{}, {x}) : y};
}

ValueIds shrink(NodeReader& node) {
  const Term given = node.term(0);
  const Term x = is_floating_point(given.dtype()) ? given : given.to(kFloat64);
  const double bias = node.real("bias", 0);
  const double lambda = node.real("lambd", 0.5);
  return {(x < -lambda).choose(x + bias, (x > lambda).choose(x - bias, 0)).to(given.dtype()).id};
}

ValueIds bitwise_not(NodeReader& node) {
  const Term x = node.term(0);
  return {x.apply(kBitXor, x.dtype() == kUInt8 ? UINT8_MAX : -1).id};
}

// ONNX shifts only unsigned integers.
ValueIds bit_shift(NodeReader& node) {
  const std::string& direction = node.required<std::string>("direction");
  if (direction != "LEFT" && direction != "RIGHT")
    bad_format("direction must be LEFT or RIGHT, not ", quote(direction));
  if (node.dtype(node.input(0)) != kUInt8)
    bad_format("expected uint8, but got ", node.dtype(node.input(0)));
  const Term x = node.term(0).to(kInt32);
  const Term factor = x.number(2).apply(kPow, node.term(1).to(kInt32).apply(kMinimum, 8));
  return {(direction == "LEFT" ? x * factor : x / factor).to(kUInt8).id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<kAbs>},
    {"Acos", unary<kAcos>},
    {"Acosh", unary<kAcosh>},
    {"Add", binary<kAdd>},
    {"And", binary<kAnd>},
    {"Asin", unary<kAsin>},
    {"Asinh", unary<kAsinh>},
    {"Atan", unary<kAtan>},
    {"Atanh", unary<kAtanh>},
    {"BitShift", bit_shift},
    {"BitwiseAnd", binary<kBitAnd>},
    {"BitwiseNot", bitwise_not},
    {"BitwiseOr", binary<kBitOr>},
    {"BitwiseXor", binary<kBitXor>},
    {"Ceil", unary<kCeil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary<kCos>},
    {"Cosh", unary<kCosh>},
    {"Div", binary<kDiv>, "Integer division by zero is an error"},
    {"Elu", elu},
    {"Equal", binary<kEqual>},
    {"Erf", unary<kErf>},
    {"Exp", unary<kExp>},
    {"Floor", unary<kFloor>},
    {"Gelu", gelu},
    {"Greater", binary<kGreater>},
    {"GreaterOrEqual", binary<kGreaterEqual>},
    {"HardSigmoid", hard_sigmoid},
    {"HardSwish", unary<kHardSwish>},
    {"IsInf", is_inf},
    {"IsNaN", is_nan},
    {"LeakyRelu", leaky_relu},
    {"Less", binary<kLess>},
    {"LessOrEqual", binary<kLessEqual>},
    {"Log", unary<kLog>},
    {"Max", variadic<kMaximum>},
    {"Mean", mean},
    {"Min", variadic<kMinimum>},
    {"Mish", function_of_one<ops::Mish>},
    {"Mod", mod},
    {"Mul", binary<kMul>},
    {"Neg", unary<kNeg>},
    {"Not", unary<kNot>},
    {"Or", binary<kOr>},
    {"PRelu", binary<kPrelu>},
    {"Pow", power},
    {"Reciprocal", unary<kReciprocal>},
    {"Relu", unary<kRelu>},
    {"Round", unary<kRound>},
    {"Selu", selu},
    {"Shrink", shrink},
    {"Sigmoid", unary<kSigmoid>},
    {"Sign", unary<kSign>},
    {"Sin", unary<kSin>},
    {"Sinh", unary<kSinh>},
    {"Softplus", unary<kSoftplus>},
    {"Softsign", function_of_one<ops::Softsign>},
    {"Sqrt", unary<kSqrt>},
    {"Sub", binary<kSub>},
    {"Sum", variadic<kAdd>},
    {"Swish", swish},
    {"Tan", tan},
    {"Tanh", unary<kTanh>},
    {"ThresholdedRelu", thresholded_relu},
    {"Xor", logical_xor},
});

}  // namespace

Operators elementwise_operators() { return kOperators; }

}  // namespace revenant::onnx
