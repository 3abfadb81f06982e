// Ops that combine elements along axes.
#pragma once

#include "revenant/tensor/op.h"
#include "revenant/tensor/ops/kinds.h"

namespace revenant::ops {

// (x, axes?): over the given axes, or all if none is given. Keeps the dtype. Max and min pass NaN
// on, and give the dtype's lowest or highest value (infinite for floats) over no elements.
struct Reduce {
  using Kind = ReduceKind;
  static constexpr std::string_view kName = "reduce";
  static constexpr Signature kSignature{
      .required = 1, .most = 2, .host_operands = 0b10, .number_operands = 0b10};
  Kind kind = Kind::kSum;
  bool keepdim = false;
  bool empty_axes_reduce_nothing = false;

  // Bit i: axis i is reduced. Throws for an axis out of range.
  uint32_t reduced_axes(std::span<const int64_t> axes, int64_t rank) const;
  void fields(FieldVisitor& visit) {
    visit("kind", kind);
    visit("keepdim", keepdim);
    visit("empty_axes_reduce_nothing", empty_axes_reduce_nothing);
  }
  std::string_view label() const;
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};
EnumNames enum_names(Reduce::Kind);

// (x): the int64 index of the largest or smallest element along `axis`. NaN beats any number.
struct ArgReduce {
  static constexpr std::string_view kName = "arg_reduce";
  static constexpr Signature kSignature{};
  bool largest = true;
  int64_t axis = 0;
  bool keepdim = false;
  bool last_of_equals = false;

  void fields(FieldVisitor& visit) {
    visit("largest", largest);
    visit("axis", axis);
    visit("keepdim", keepdim);
    visit("last_of_equals", last_of_equals);
  }
  std::string_view label() const { return largest ? "argmax" : "argmin"; }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return kInt64; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, axis): running sums.
struct CumSum {
  static constexpr std::string_view kName = "cumsum";
  static constexpr Signature kSignature{
      .required = 2, .most = 2, .host_operands = 0b10, .number_operands = 0b10};
  bool exclusive = false;
  bool reverse = false;

  void fields(FieldVisitor& visit) {
    visit("exclusive", exclusive);
    visit("reverse", reverse);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): softmax, or its logarithm, along one axis.
struct Softmax {
  static constexpr std::string_view kName = "softmax";
  static constexpr Signature kSignature{};
  int64_t axis = -1;
  bool log = false;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("log", log);
  }
  std::string_view label() const { return log ? "log_softmax" : "softmax"; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, k) -> (values, int64 indices): the k best along `axis`, best first, equals in their order.
// NaN counts as the largest value.
struct TopK {
  static constexpr std::string_view kName = "topk";
  static constexpr Signature kSignature{2, 2, 0b10};
  int64_t axis = -1;
  bool largest = true;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("largest", largest);
  }
  DType result_dtype(std::span<const DType> in, size_t result) const {
    return result == 0 ? in[0] : kInt64;
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
