// Ops that pick elements by index. Indices are int64 or int32; a negative one counts from the end,
// and one out of range is an error that gives its value. Each matches ONNX's op of the same name.
#pragma once

#include "revenant/tensor/op.h"
#include "revenant/tensor/ops/kinds.h"

namespace revenant::ops {

// (x, indices): x with `axis` replaced by the axes of `indices`.
struct Gather {
  static constexpr std::string_view kName = "gather";
  static constexpr Signature kSignature{2, 2};
  int64_t axis = 0;
  bool refuse_negative = false;  // As PyTorch's embedding and index_select do.

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("refuse_negative", refuse_negative);
  }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, indices): one element per index; PyTorch's gather.
struct GatherElements {
  static constexpr std::string_view kName = "gather_elements";
  static constexpr Signature kSignature{2, 2};
  int64_t axis = 0;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, indices): one slice per row of coordinates.
struct GatherND {
  static constexpr std::string_view kName = "gather_nd";
  static constexpr Signature kSignature{2, 2};
  int64_t batch_dims = 0;

  void fields(FieldVisitor& visit) { visit("batch_dims", batch_dims); }
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

EnumNames enum_names(ScatterReduction);

// (x, indices, updates): a copy of x with one update per index; PyTorch's scatter.
struct ScatterElements {
  static constexpr std::string_view kName = "scatter_elements";
  static constexpr Signature kSignature{3, 3};
  int64_t axis = 0;
  ScatterReduction reduction = ScatterReduction::kReplace;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("reduction", reduction);
  }
  bool does_arithmetic() const { return reduction != ScatterReduction::kReplace; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, indices, updates): a copy of x with one slice updated per row of coordinates.
struct ScatterND {
  static constexpr std::string_view kName = "scatter_nd";
  static constexpr Signature kSignature{3, 3};
  ScatterReduction reduction = ScatterReduction::kReplace;

  void fields(FieldVisitor& visit) { visit("reduction", reduction); }
  bool does_arithmetic() const { return reduction != ScatterReduction::kReplace; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
