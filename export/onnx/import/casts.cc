// Operators that convert or pass on each element, and compute nothing.
#include <array>

#include "revenant/base/text.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using enum ops::BinaryKind;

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

DType target_of(NodeReader& node) {
  node.required<int64_t>("to");
  return dtype_attribute(node, "to", kFloat32);
}

ValueIds cast(NodeReader& node) { return cast_to(node, target_of(node)); }

ValueIds bit_cast(NodeReader& node) {
  return {node.add(ops::BitCast{target_of(node)}, {node.input(0)})};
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
    {"BitCast", bit_cast, "Not to bool. It cannot be exported."},
    {"Cast", cast, "A float outside an integer's range saturates"},
    {"CastLike", cast_like},
    {"Dropout", dropout, "Training mode with a ratio above 0 is an error when it runs"},
    {"Where", where},
});

}  // namespace

DType dtype_attribute(NodeReader& node, std::string_view name, DType otherwise) {
  // 0 is ONNX's "undefined", which some operators take as their default.
  const int64_t code = node.integer(name, 0);
  const std::optional<DType> dtype = code == 0 && name != "to" ? otherwise : dtype_from_code(code);
  if (!dtype) fail(ErrorKind::kUnsupported, "dtype ", type_name(code));
  return *dtype;
}

Operators cast_operators() { return kOperators; }

}  // namespace revenant::onnx
