// Ops on each element alone. Operands broadcast, and promotion is the caller's job.
// Arithmetic takes float32, float64, int64, int32, uint8 and bool; integers wrap around.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x): x in any other dtype. Floats truncate towards zero and saturate, with NaN as 0; anything but
// zero is true.
struct Cast {
  static constexpr std::string_view kName = "cast";
  static constexpr Signature kSignature{};
  DType dtype = kFloat32;

  void fields(FieldVisitor& visit) { visit("dtype", dtype); }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return dtype; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): a function of each element. NaN gives NaN.
struct Unary {
  enum class Kind : uint8_t {
    kNot,  // bool only.
    // Any number:
    kAbs,
    kNeg,
    kSign,
    kRelu,
    kFloor,
    kCeil,
    kRound,  // Halves go to the even neighbour.
    // Floats only:
    kExp,
    kLog,
    kSqrt,
    kReciprocal,
    kSin,
    kCos,
    kErf,
    kSigmoid,
    kTanh,
    kSoftplus,
    kGelu,
    kGeluTanh,
    kSilu,
    kHardSwish,
    kHardSigmoid,  // clamp(alpha * x + beta, 0, 1)
    kLeakyRelu,    // alpha * x below zero
    kElu,          // alpha * (exp(x) - 1) below zero
  };
  static constexpr std::string_view kName = "unary";
  static constexpr Signature kSignature{};
  Kind kind = Kind::kNot;
  double alpha = 0;
  double beta = 0;

  void fields(FieldVisitor& visit) {
    visit("kind", kind);
    visit("alpha", alpha);
    visit("beta", beta);
  }
  std::string_view label() const;
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};
EnumNames enum_names(Unary::Kind);

// (a, b): a function of each pair. Both have one dtype.
struct Binary {
  enum class Kind : uint8_t {
    // Any dtype. On bool, add and maximum are "or"; mul and minimum are "and".
    kAdd,
    kMul,
    kMaximum,  // Maximum and minimum pass NaN on.
    kMinimum,
    // Numbers. Integer division by zero is an error.
    kSub,
    kDiv,        // Integers truncate towards zero.
    kRemainder,  // Has b's sign.
    kFmod,       // Has a's sign.
    kPow,        // An integer to a negative power truncates.
    kPrelu,      // a, or a * b where a is negative.
    // bool only.
    kAnd,
    kOr,
    // Any dtype; the result is bool.
    kEqual,
    kLess,
    kLessEqual,
    kGreater,
    kGreaterEqual,
  };
  static constexpr std::string_view kName = "binary";
  static constexpr Signature kSignature{2, 2};
  Kind kind = Kind::kAdd;

  bool is_comparison() const { return kind >= Kind::kEqual; }
  void fields(FieldVisitor& visit) { visit("kind", kind); }
  std::string_view label() const;
  DType result_dtype(std::span<const DType> in, size_t /*result*/) const {
    return is_comparison() ? kBool : in[0];
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};
EnumNames enum_names(Binary::Kind);

// (condition, a, b): a where the bool `condition` holds, otherwise b. Any dtype.
struct Where {
  static constexpr std::string_view kName = "where";
  static constexpr Signature kSignature{3, 3};

  DType result_dtype(std::span<const DType> in, size_t /*result*/) const { return in[1]; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (operands...): several float32 Unary and arithmetic Binary ops in one pass over memory.
// Only plans make it, and no file holds it. Every result has the operands' broadcast shape.
struct Fused {
  static constexpr std::string_view kName = "fused";
  static constexpr Signature kSignature{1, Signature::kAny};
  static constexpr size_t kMaxOperands = 8;
  static constexpr size_t kMaxSteps = 16;
  static constexpr size_t kMaxResults = 4;

  // Values are numbered: first the operands, then one per step.
  struct Step {
    Op op;
    size_t a = 0;
    size_t b = 0;  // Unused by Unary.
  };
  std::vector<Step> steps;
  std::vector<size_t> results;  // Distinct values that steps make.

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
