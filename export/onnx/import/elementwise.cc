#include <array>
#include <limits>

#include "revenant/base/text.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/composite/activations.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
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

ValueIds where(NodeReader& node) {
  return {node.add(ops::Where{}, {node.input(0), node.input(1), node.input(2)})};
}

ValueIds cast_to(NodeReader& node, DType dtype) {
  // These two attributes concern only 8-bit floats, which are refused, so they are only checked.
  enum class Rounding : uint8_t { kUp, kDown, kNearest };
  static constexpr auto kRoundings = std::to_array<EnumName>(
      {{Rounding::kUp, "up"}, {Rounding::kDown, "down"}, {Rounding::kNearest, "nearest"}});
  node.flag("saturate");
  node.choice("round_mode", kRoundings, Rounding::kUp);
  const ValueId x = node.input(0);
  return {node.dtype(x) == dtype ? node.add(ops::Identity{}, {x}) : node.cast(x, dtype)};
}

ValueIds cast(NodeReader& node) {
  const int64_t code = node.required<int64_t>("to");
  const std::optional<DType> dtype = dtype_from_code(code);
  if (!dtype) fail(ErrorKind::kUnsupported, "dtype ", type_name(code));
  return cast_to(node, *dtype);
}

ValueIds cast_like(NodeReader& node) { return cast_to(node, node.dtype(node.input(1))); }

// Whether it trains is known only when it runs. If it would drop anything, an index goes out of
// range.
ValueId unless_dropping(NodeReader& node, ValueId x, ValueId ratio, ValueId training) {
  ValueId drops = training;
  if (ratio != kAbsent) drops = node.apply(kAnd, training, node.apply_number(kGreater, ratio, 0));
  const ValueId index = node.add(ops::Reshape{}, {node.cast(drops, kInt64), node.list({})});
  node.annotate("which cannot run in training mode");
  return node.add(ops::Gather{}, {node.add(ops::Unsqueeze{}, {x, node.list({0})}), index});
}

ValueIds dropout(NodeReader& node) {
  const ValueId x = node.input(0);
  ValueId ratio = kAbsent;
  ValueId training = kAbsent;
  if (node.opset() >= 12) {
    node.integer("seed", 0);
    ratio = node.optional_input(1);
    training = node.optional_input(2);
  } else {
    node.real("ratio", 0);
  }
  const ValueId y = training == kAbsent ? node.add(ops::Identity{}, {x})
                                        : unless_dropping(node, x, ratio, training);
  if (!node.wants_output(1)) return {y};
  const ValueId kept = node.scalar(1, node.opset() >= 10 ? kBool : node.dtype(x));
  return {y, node.add(ops::Full{}, {kept, node.add(ops::ShapeOf{}, {x})})};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"Abs", unary<kAbs>},
    {"Add", binary<kAdd>},
    {"And", binary<kAnd>},
    {"Cast", cast, "A float outside an integer's range saturates"},
    {"CastLike", cast_like},
    {"Ceil", unary<kCeil>},
    {"Celu", celu},
    {"Clip", clip},
    {"Cos", unary<kCos>},
    {"Div", binary<kDiv>, "Integer division by zero is an error"},
    {"Dropout", dropout, "Training mode with a ratio above 0 is an error when it runs"},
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
    {"Sigmoid", unary<kSigmoid>},
    {"Sign", unary<kSign>},
    {"Sin", unary<kSin>},
    {"Softplus", unary<kSoftplus>},
    {"Softsign", function_of_one<ops::Softsign>},
    {"Sqrt", unary<kSqrt>},
    {"Sub", binary<kSub>},
    {"Sum", variadic<kAdd>},
    {"Swish", swish},
    {"Tan", tan},
    {"Tanh", unary<kTanh>},
    {"ThresholdedRelu", thresholded_relu},
    {"Where", where},
    {"Xor", logical_xor},
});

}  // namespace

Operators elementwise_operators() { return kOperators; }

}  // namespace revenant::onnx
