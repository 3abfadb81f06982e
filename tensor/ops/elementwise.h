// Ops on each element alone. Operands broadcast, and promotion is the caller's job.
// Integers wrap around.
#pragma once

#include "revenant/tensor/op.h"
#include "revenant/tensor/ops/kinds.h"

namespace revenant::ops {

// (x): x in any other dtype. Floats truncate towards zero and saturate, with NaN as 0; anything but
// zero is true.
struct Cast {
  static constexpr std::string_view kName = "cast";
  static constexpr Signature kSignature{};
  DType dtype = kFloat32;

  void fields(FieldVisitor& visit) { visit("dtype", dtype); }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return dtype; }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): the same bits as another dtype of the same size, which is not bool.
struct BitCast {
  static constexpr std::string_view kName = "bit_cast";
  static constexpr Signature kSignature{};
  DType dtype = kFloat32;

  void fields(FieldVisitor& visit) { visit("dtype", dtype); }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return dtype; }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): a function of each element. NaN gives NaN.
struct Unary {
  using Kind = UnaryKind;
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
  using Kind = BinaryKind;
  static constexpr std::string_view kName = "binary";
  static constexpr Signature kSignature{2, 2};
  Kind kind = Kind::kAdd;

  bool is_comparison() const;
  // Whether some operands of this dtype are refused. A negative power divides too.
  bool may_divide_by_zero(DType dtype) const {
    return !is_floating_point(dtype) && (kind == Kind::kDiv || kind == Kind::kRemainder ||
                                         kind == Kind::kFmod || kind == Kind::kPow);
  }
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
  bool does_arithmetic() const { return false; }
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
