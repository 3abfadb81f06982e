// Each op is written in a form that ONNX Runtime has a kernel for, at its dtype.
#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/ops.h"

namespace revenant::onnx {
namespace {

using UnaryKind = ops::Unary::Kind;
using BinaryKind = ops::Binary::Kind;

// Arithmetic on values of one dtype.
struct Formula {
  std::string number(double value) const { return out.scalar(value, dtype); }
  std::string with(const char* op_type, const std::string& x, double value) const {
    return out.add(op_type, {x, number(value)});
  }
  std::string where_negative(const std::string& x, const std::string& replacement) const {
    return out.add("Where", {with("Less", x, 0), replacement, x});
  }
  std::string hard_sigmoid(const std::string& x, double alpha, double beta) const {
    return with("Min", with("Max", with("Add", with("Mul", x, alpha), beta), 0), 1);
  }

  Builder& out;
  DType dtype;
};

// A formula for the ops that ONNX Runtime has no float64 kernel for, or whose attributes would be
// rounded to float32. Nothing for the others.
std::optional<std::string> spelled_out(const ops::Unary& op, const Formula& f,
                                       const std::string& x) {
  Builder& out = f.out;
  switch (op.kind) {
    case UnaryKind::kLeakyRelu:
      return f.where_negative(x, f.with("Mul", x, op.alpha));
    case UnaryKind::kElu:
      return f.where_negative(x, f.with("Mul", f.with("Sub", out.add("Exp", {x}), 1), op.alpha));
    case UnaryKind::kHardSigmoid:
      return f.hard_sigmoid(x, op.alpha, op.beta);
    case UnaryKind::kHardSwish:
      return out.add("Mul", {x, f.hard_sigmoid(x, 1.0 / 6, 0.5)});
    case UnaryKind::kSoftplus: {
      const std::string tail = out.add("Exp", {out.add("Neg", {out.add("Abs", {x})})});
      return out.add("Add", {out.add("Relu", {x}), out.add("Log", {f.with("Add", tail, 1)})});
    }
    default:
      return std::nullopt;
  }
}

std::optional<std::string> on_integers(UnaryKind kind, const Formula& f, const std::string& x) {
  if (kind == UnaryKind::kFloor || kind == UnaryKind::kCeil || kind == UnaryKind::kRound) return x;
  if (kind == UnaryKind::kRelu) return f.with("Max", x, 0);
  if (kind == UnaryKind::kNeg && f.dtype == kUInt8) return f.out.add("Sub", {f.number(0), x});
  return std::nullopt;
}

std::string native(const ops::Unary& op, Builder& out, const std::string& x) {
  const auto node = [&](const char* op_type, AttributeDefs attributes = {}) {
    return out.add(op_type, {x}, std::move(attributes));
  };
  // clang-format off
  switch (op.kind) {
    case UnaryKind::kNot: return node("Not");
    case UnaryKind::kAbs: return node("Abs");
    case UnaryKind::kNeg: return node("Neg");
    case UnaryKind::kSign: return node("Sign");
    case UnaryKind::kRelu: return node("Relu");
    case UnaryKind::kFloor: return node("Floor");
    case UnaryKind::kCeil: return node("Ceil");
    case UnaryKind::kRound: return node("Round");
    case UnaryKind::kExp: return node("Exp");
    case UnaryKind::kLog: return node("Log");
    case UnaryKind::kSqrt: return node("Sqrt");
    case UnaryKind::kReciprocal: return node("Reciprocal");
    case UnaryKind::kSin: return node("Sin");
    case UnaryKind::kCos: return node("Cos");
    case UnaryKind::kAsin: return node("Asin");
    case UnaryKind::kAcos: return node("Acos");
    case UnaryKind::kAtan: return node("Atan");
    case UnaryKind::kSinh: return node("Sinh");
    case UnaryKind::kCosh: return node("Cosh");
    case UnaryKind::kAsinh: return node("Asinh");
    case UnaryKind::kAcosh: return node("Acosh");
    case UnaryKind::kAtanh: return node("Atanh");
    case UnaryKind::kErf: return node("Erf");
    case UnaryKind::kSigmoid: return node("Sigmoid");
    case UnaryKind::kTanh: return node("Tanh");
    case UnaryKind::kSoftplus: return node("Softplus");
    case UnaryKind::kGelu: return node("Gelu");
    case UnaryKind::kGeluTanh: return node("Gelu", {{"approximate", std::string("tanh")}});
    case UnaryKind::kSilu: return out.add("Mul", {x, node("Sigmoid")});
    case UnaryKind::kHardSwish: return node("HardSwish");
    case UnaryKind::kHardSigmoid: return node("HardSigmoid", {{"alpha", op.alpha}, {"beta", op.beta}});
    case UnaryKind::kLeakyRelu: return node("LeakyRelu", {{"alpha", op.alpha}});
    case UnaryKind::kElu: return node("Elu", {{"alpha", op.alpha}});
  }
  // clang-format on
  return {};
}

const char* binary_type(BinaryKind kind, bool on_bool) {
  // clang-format off
  switch (kind) {
    case BinaryKind::kAdd: return on_bool ? "Or" : "Add";
    case BinaryKind::kMul: return on_bool ? "And" : "Mul";
    case BinaryKind::kMaximum: return on_bool ? "Or" : "Max";
    case BinaryKind::kMinimum: return on_bool ? "And" : "Min";
    case BinaryKind::kSub: return "Sub";
    case BinaryKind::kDiv: return "Div";
    case BinaryKind::kRemainder:
    case BinaryKind::kFmod: return "Mod";
    case BinaryKind::kPow: return "Pow";
    case BinaryKind::kPrelu: return "PRelu";
    case BinaryKind::kBitAnd: return "BitwiseAnd";
    case BinaryKind::kBitOr: return "BitwiseOr";
    case BinaryKind::kBitXor: return "BitwiseXor";
    case BinaryKind::kAnd: return "And";
    case BinaryKind::kOr: return "Or";
    case BinaryKind::kEqual: return "Equal";
    case BinaryKind::kLess: return "Less";
    case BinaryKind::kLessEqual: return "LessOrEqual";
    case BinaryKind::kGreater: return "Greater";
    case BinaryKind::kGreaterEqual: return "GreaterOrEqual";
  }
  // clang-format on
  return "";
}

// On floats, ONNX has only the remainder that takes a's sign.
std::string float_remainder(const Formula& f, const std::string& a, const std::string& b) {
  Builder& out = f.out;
  const std::string rest = out.add("Mod", {a, b}, {flag("fmod", true)});
  const std::string signs = out.add("Mul", {out.add("Sign", {rest}), out.add("Sign", {b})});
  return out.add("Where", {f.with("Less", signs, 0), out.add("Add", {rest, b}), rest});
}

}  // namespace

Names emit(const ops::Cast& op, const NodeWriter& in) { return {in.operand_as(0, op.dtype)}; }

Names emit(const ops::BitCast& /*op*/, const NodeWriter& /*in*/) {
  fail(ErrorKind::kUnsupported, "bit_cast has no form in ONNX's opset ", kExportOpset);
}

Names emit(const ops::Unary& op, const NodeWriter& in) {
  const Formula formula{in.out, in.dtype(0)};
  const std::string x = in.operand(0);
  std::optional<std::string> y;
  if (formula.dtype == kFloat64) y = spelled_out(op, formula, x);
  if (!is_floating_point(formula.dtype)) y = on_integers(op.kind, formula, x);
  return {y ? *y : native(op, in.out, x)};
}

Names emit(const ops::Binary& op, const NodeWriter& in) {
  const DType dtype = in.dtype(0);
  const Formula formula{in.out, dtype};
  const char* op_type = binary_type(op.kind, dtype == kBool);
  const auto at_int64 = [&] {
    return in.out.add(op_type, {in.operand_as(0, kInt64), in.operand_as(1, kInt64)});
  };
  if (op.kind == BinaryKind::kFmod) return {in.out.add("Mod", in.operands(), {flag("fmod", true)})};
  if (op.kind == BinaryKind::kRemainder && is_floating_point(dtype)) {
    return {float_remainder(formula, in.operand(0), in.operand(1))};
  }
  if (op.kind == BinaryKind::kPrelu && dtype != kFloat32) {
    return {formula.where_negative(in.operand(0), in.out.add("Mul", in.operands()))};
  }
  if (op.kind == BinaryKind::kPow && dtype == kUInt8)
    return {in.out.cast(at_int64(), kInt64, dtype)};
  // ONNX can test bools for equality, but cannot order them.
  if (op.is_comparison() && op.kind != BinaryKind::kEqual && dtype == kBool) return {at_int64()};
  return {in.out.add(op_type, in.operands())};
}

Names emit(const ops::Where& /*op*/, const NodeWriter& in) {
  const DType dtype = in.dtype(1) == kBool ? kUInt8 : internal::info_of(in.dtype(1)).computed_as;
  const Names inputs{in.operand(0), in.operand_as(1, dtype), in.operand_as(2, dtype)};
  return {in.out.cast(in.out.add("Where", inputs), dtype, in.dtype(1))};
}

}  // namespace revenant::onnx
