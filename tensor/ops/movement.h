// Ops that only copy elements. Each describes itself as strided copies, so needs no kernel.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x): a row-major copy.
struct Copy {
  static constexpr std::string_view kName = "copy";
  static constexpr Signature kSignature{};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (destination, source): writes `source`, broadcast, into `destination`, and gives that.
// The only op that mutates. It never appears in a graph.
struct Assign {
  static constexpr std::string_view kName = "copy_";
  static constexpr Signature kSignature{2, 2};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (value, sizes): the one element of `value`, repeated.
struct Full {
  static constexpr std::string_view kName = "full";
  static constexpr Signature kSignature{2, 2, 0b10};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (parts...): joined along an existing axis.
struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Signature kSignature{1, Signature::kAny};
  int64_t axis = 0;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (x, source, starts, ends, axes?, steps?): a copy of x in which that Slice holds `source`.
struct SliceScatter {
  static constexpr std::string_view kName = "slice_scatter";
  static constexpr Signature kSignature{
      .required = 4, .most = 6, .host_operands = 0b111100, .number_operands = 0b110000};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (x, repeats): x repeated along each axis.
struct Tile {
  static constexpr std::string_view kName = "tile";
  static constexpr Signature kSignature{2, 2, 0b10};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};

// (x, pads, value, axes?): `pads` has every axis's count before, then every axis's count after.
// A negative count crops. `value` has one element, and only kConstant reads it.
struct Pad {
  enum class Mode : uint8_t { kConstant, kReflect, kEdge, kWrap };
  static constexpr std::string_view kName = "pad";
  static constexpr Signature kSignature{
      .required = 3, .most = 4, .host_operands = 0b1010, .number_operands = 0b1000};
  Mode mode = Mode::kConstant;

  void fields(FieldVisitor& visit) { visit("mode", mode); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  Moves moves(Operands in, const TensorMeta& result) const;
};
EnumNames enum_names(Pad::Mode);

}  // namespace revenant::ops
