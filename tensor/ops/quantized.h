// Quantised numbers, which stand for (q - zero) * scale. Scales are float32, and a zero that is
// absent is 0. These ops take narrow integers as they are.
#pragma once

#include "revenant/tensor/ops/windows.h"
#include "revenant/tensor/term.h"

namespace revenant::ops {

// The formulas of the two ops below, where `scale` and `zero` broadcast against x.
Term quantized(Term x, Term scale, Term zero, DType dtype);
Term dequantized(Term x, Term scale, Term zero);

// (float32 x, scale, zero?): round(x / scale) + zero, saturated to int8 or uint8. `scale` and
// `zero` have one element, or one for each place along `axis`.
struct Quantize {
  static constexpr std::string_view kName = "quantize";
  static constexpr Signature kSignature{2, 3};
  DType dtype = kUInt8;
  int64_t axis = 1;

  void fields(FieldVisitor& visit) {
    visit("dtype", dtype);
    visit("axis", axis);
  }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return dtype; }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

// (x, scale, zero?): the float32 values of int8, uint8 or int32 x.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr Signature kSignature{2, 3};
  int64_t axis = 1;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return kFloat32; }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

// (float32 x) -> (uint8 q, scale, zero), whose range just covers 0 and all of x. It has no axis
// rules: rows share the scale, but only their rounding depends on each other, so a pool may run
// them in turn.
struct DynamicQuantize {
  static constexpr std::string_view kName = "dynamic_quantize";
  static constexpr Signature kSignature{};

  DType result_dtype(std::span<const DType> /*in*/, size_t result) const {
    return result == 1 ? kFloat32 : kUInt8;
  }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

// The operands of the two products below, which sum (x - x_zero) * (weight - weight_zero) in int32.
// With a scale, the result is float32: the sum times the scale, plus the bias. x and the weight are
// int8 or uint8. Or x is float32: DynamicQuantize then gives its zero, and a factor of the scale.
struct QuantizedProduct {
  enum Operand : uint8_t { kX = 0, kWeight, kXZero, kWeightZero, kScale, kBias };
  static constexpr Signature kSignature{2, 6};

  DType result_dtype(std::span<const DType> in, size_t /*result*/) const {
    return in.size() > kScale ? kFloat32 : kInt32;
  }
  bool does_arithmetic() const { return false; }
};

// NumPy's matmul. x_zero is one, or one for each row; the other operands, one for each column.
struct QuantizedMatMul : QuantizedProduct {
  static constexpr std::string_view kName = "quantized_matmul";

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

// Conv. x_zero is one; the other operands are one, or one for each output channel.
struct QuantizedConv : QuantizedProduct {
  static constexpr std::string_view kName = "quantized_conv";
  Conv conv = {};

  void fields(FieldVisitor& visit) { conv.fields(visit); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  // The windows become the rows of a QuantizedMatMul.
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};

}  // namespace revenant::ops
