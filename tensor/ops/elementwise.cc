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

Metas BitCast::infer(Operands in) const {
  if (element_size(in[0].dtype) != element_size(dtype) || (dtype == kBool && in[0].dtype != kBool))
    refuse("the bits of ", in[0], " cannot be read as ", dtype);
  return dense_result(dtype, in[0].sizes);
}

AxisRules BitCast::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

EnumNames enum_names(Unary::Kind /*kind*/) {
  using enum Unary::Kind;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kNot, "not"},
      {kAbs, "abs"},
      {kNeg, "neg"},
      {kSign, "sign"},
      {kRelu, "relu"},
      {kFloor, "floor"},
      {kCeil, "ceil"},
      {kRound, "round"},
      {kExp, "exp"},
      {kLog, "log"},
      {kSqrt, "sqrt"},
      {kReciprocal, "reciprocal"},
      {kSin, "sin"},
      {kCos, "cos"},
      {kAsin, "asin"},
      {kAcos, "acos"},
      {kAtan, "atan"},
      {kSinh, "sinh"},
      {kCosh, "cosh"},
      {kAsinh, "asinh"},
      {kAcosh, "acosh"},
      {kAtanh, "atanh"},
      {kErf, "erf"},
      {kSigmoid, "sigmoid"},
      {kTanh, "tanh"},
      {kSoftplus, "softplus"},
      {kGelu, "gelu"},
      {kGeluTanh, "gelu_tanh"},
      {kSilu, "silu"},
      {kHardSwish, "hard_swish"},
      {kHardSigmoid, "hard_sigmoid"},
      {kLeakyRelu, "leaky_relu"},
      {kElu, "elu"},
  });
  return kNames;
}

std::string_view Unary::label() const { return name_of(kind); }

Metas Unary::infer(Operands in) const {
  switch (kind) {
    case Kind::kNot:
      check_bool(in[0]);
      break;
    case Kind::kAbs:
    case Kind::kNeg:
    case Kind::kSign:
    case Kind::kRelu:
    case Kind::kFloor:
    case Kind::kCeil:
    case Kind::kRound:
      check_number(in[0]);
      break;
    case Kind::kExp:
    case Kind::kLog:
    case Kind::kSqrt:
    case Kind::kReciprocal:
    case Kind::kSin:
    case Kind::kCos:
    case Kind::kAsin:
    case Kind::kAcos:
    case Kind::kAtan:
    case Kind::kSinh:
    case Kind::kCosh:
    case Kind::kAsinh:
    case Kind::kAcosh:
    case Kind::kAtanh:
    case Kind::kErf:
    case Kind::kSigmoid:
    case Kind::kTanh:
    case Kind::kSoftplus:
    case Kind::kGelu:
    case Kind::kGeluTanh:
    case Kind::kSilu:
    case Kind::kHardSwish:
    case Kind::kHardSigmoid:
    case Kind::kLeakyRelu:
    case Kind::kElu:
      check_float(in[0]);
      break;
  }
  return dense_result(in[0].dtype, in[0].sizes);
}

AxisRules Unary::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

EnumNames enum_names(Binary::Kind /*kind*/) {
  using enum Binary::Kind;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kAdd, "add"},
      {kMul, "mul"},
      {kMaximum, "maximum"},
      {kMinimum, "minimum"},
      {kSub, "sub"},
      {kDiv, "div"},
      {kRemainder, "remainder"},
      {kFmod, "fmod"},
      {kPow, "pow"},
      {kPrelu, "prelu"},
      {kBitAnd, "bit_and"},
      {kBitOr, "bit_or"},
      {kBitXor, "bit_xor"},
      {kAnd, "and"},
      {kOr, "or"},
      {kEqual, "equal"},
      {kLess, "less"},
      {kLessEqual, "less_equal"},
      {kGreater, "greater"},
      {kGreaterEqual, "greater_equal"},
  });
  return kNames;
}

bool Binary::is_comparison() const {
  return kind == Kind::kEqual || kind == Kind::kLess || kind == Kind::kLessEqual ||
         kind == Kind::kGreater || kind == Kind::kGreaterEqual;
}

std::string_view Binary::label() const { return name_of(kind); }

Metas Binary::infer(Operands in) const {
  check_same_dtype(in[0], in[1]);
  switch (kind) {
    case Kind::kAnd:
    case Kind::kOr:
      check_bool(in[0]);
      break;
    case Kind::kSub:
    case Kind::kDiv:
    case Kind::kRemainder:
    case Kind::kFmod:
    case Kind::kPow:
    case Kind::kPrelu:
      check_number(in[0]);
      break;
    case Kind::kBitAnd:
    case Kind::kBitOr:
    case Kind::kBitXor:
      check_dtype(in[0], [](const internal::DTypeInfo& info) {
        return info.category == internal::DTypeCategory::kInteger;
      });
      break;
    case Kind::kAdd:
    case Kind::kMul:
    case Kind::kMaximum:
    case Kind::kMinimum:
    case Kind::kEqual:
    case Kind::kLess:
    case Kind::kLessEqual:
    case Kind::kGreater:
    case Kind::kGreaterEqual:
      break;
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
