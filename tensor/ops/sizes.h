// Ops that make tensors out of sizes.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (): `values` as an int64 vector on the CPU. The only op whose fields can be symbolic.
struct Sizes {
  static constexpr std::string_view kName = "sizes";
  static constexpr Signature kSignature{.required = 0, .most = 0, .is_meta_only = true};
  Shape values;

  void fields(FieldVisitor& visit) { visit("values", values); }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return kInt64; }
  Metas infer(Operands in) const;
};

// (x): x's sizes from `start` to `end`, sliced as in Python, as an int64 vector on the CPU.
struct ShapeOf {
  static constexpr std::string_view kName = "shape_of";
  static constexpr Signature kSignature{.is_meta_only = true};
  int64_t start = 0;
  int64_t end = INT64_MAX;

  void fields(FieldVisitor& visit) {
    visit("start", start);
    visit("end", end);
  }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return kInt64; }
  Metas infer(Operands in) const;
};

// (start, limit, step): int64 values from `start` up to, or down to, but not including `limit`.
// Each operand is int64 and has one element.
struct Arange {
  static constexpr std::string_view kName = "arange";
  static constexpr Signature kSignature{
      .required = 3, .most = 3, .host_operands = 0b111, .number_operands = 0b100};

  Metas infer(Operands in) const;
};

}  // namespace revenant::ops
