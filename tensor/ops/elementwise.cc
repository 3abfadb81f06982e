#include "revenant/tensor/ops/elementwise.h"

#include <array>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"

namespace revenant::ops {
namespace {

void check_bool(const TensorMeta& meta) {
  if (meta.dtype != kBool) refuse("expected bool, but got ", meta);
}

Shape broadcast_all(Operands in) {
  Shape sizes = in[0].sizes;
  for (size_t i = 1; i < in.size(); ++i) {
    if (!same_shape(sizes, in[i].sizes)) sizes = broadcast_shapes(sizes, in[i].sizes);
  }
  return sizes;
}

}  // namespace

Metas Cast::infer(Operands in) const { return dense_result(dtype, in[0].sizes); }

AxisRules Cast::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

EnumNames enum_names(Unary::Kind /*kind*/) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"not",        "abs",          "neg",        "sign",     "relu",       "floor",     "ceil",
       "round",      "exp",          "log",        "sqrt",     "reciprocal", "sin",       "cos",
       "erf",        "sigmoid",      "tanh",       "softplus", "gelu",       "gelu_tanh", "silu",
       "hard_swish", "hard_sigmoid", "leaky_relu", "elu"});
  static_assert(kNames.size() == static_cast<size_t>(Unary::Kind::kElu) + 1);
  return kNames;
}

std::string_view Unary::label() const { return name_of(kind); }

Metas Unary::infer(Operands in) const {
  if (kind == Kind::kNot) {
    check_bool(in[0]);
  } else if (kind < Kind::kExp) {
    check_number(in[0]);
  } else {
    check_float(in[0]);
  }
  return dense_result(in[0].dtype, in[0].sizes);
}

AxisRules Unary::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

EnumNames enum_names(Binary::Kind /*kind*/) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"add", "mul", "maximum", "minimum", "sub", "div", "remainder", "fmod", "pow", "prelu", "and",
       "or", "equal", "less", "less_equal", "greater", "greater_equal"});
  static_assert(kNames.size() == static_cast<size_t>(Binary::Kind::kGreaterEqual) + 1);
  return kNames;
}

std::string_view Binary::label() const { return name_of(kind); }

Metas Binary::infer(Operands in) const {
  check_same_dtype(in[0], in[1]);
  if (kind == Kind::kAnd || kind == Kind::kOr) {
    check_bool(in[0]);
  } else if (kind >= Kind::kSub && kind <= Kind::kPrelu) {
    check_number(in[0]);
  } else {
    check_arithmetic(in[0]);
  }
  return dense_result(is_comparison() ? kBool : in[0].dtype, broadcast_all(in));
}

AxisRules Binary::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

Metas Where::infer(Operands in) const {
  check_bool(in[0]);
  check_same_dtype(in[1], in[2]);
  return dense_result(in[1].dtype, broadcast_all(in));
}

AxisRules Where::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

Metas Fused::infer(Operands in) const {
  for (size_t i = 0; i < in.size(); ++i) {
    if (in[i].dtype != kFloat32) refuse("expected float32, but got ", in[i]);
  }
  return {results.size(), TensorMeta::dense(kFloat32, broadcast_all(in))};
}

double Fused::flops(Operands /*in*/, const Metas& out) const {
  return element_count(out[0]) * static_cast<double>(steps.size());
}

AxisRules Fused::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

}  // namespace revenant::ops
