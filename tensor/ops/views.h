// Ops whose results share their operand's storage. Sizes, axes and bounds are operands, so that
// they can be symbolic or computed.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x): x itself.
struct Identity {
  static constexpr std::string_view kName = "identity";
  static constexpr Signature kSignature{.is_view = true};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, sizes): the same elements at other sizes, one of which may be -1. Copies if it must.
struct Reshape {
  static constexpr std::string_view kName = "reshape";
  static constexpr Signature kSignature{2, 2, 0b10, true};
  bool zero_keeps_size = false;  // A size of 0 means x's size on that axis.

  void fields(FieldVisitor& visit) { visit("zero_keeps_size", zero_keeps_size); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): a matrix whose rows are the axes before `axis`. Copies if it must.
struct Flatten {
  static constexpr std::string_view kName = "flatten";
  static constexpr Signature kSignature{.is_view = true};
  int64_t axis = 1;

  void fields(FieldVisitor& visit) { visit("axis", axis); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): the axes in another order; reversed if `order` is empty.
struct Permute {
  static constexpr std::string_view kName = "permute";
  static constexpr Signature kSignature{.is_view = true};
  Ints order;

  void fields(FieldVisitor& visit) { visit("order", order); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): with the axis `from` at the place `to`. Unlike Permute, it suits any rank.
struct MoveAxis {
  static constexpr std::string_view kName = "move_axis";
  static constexpr Signature kSignature{.is_view = true};
  int64_t from = 0;
  int64_t to = 0;

  Permute at_rank(int64_t rank) const;
  void fields(FieldVisitor& visit) {
    visit("from", from);
    visit("to", to);
  }
  Metas infer(Operands in) const { return at_rank(in[0].rank()).infer(in); }
  AxisRules axes(Operands in, const Metas& out) const {
    return at_rank(in[0].rank()).axes(in, out);
  }
};

// (x, starts, ends, axes?, steps?): Python's slicing. Bounds are clamped; steps may be negative.
struct Slice {
  static constexpr std::string_view kName = "slice";
  static constexpr Signature kSignature{.required = 3,
                                        .most = 5,
                                        .host_operands = 0b11110,
                                        .is_view = true,
                                        .number_operands = 0b11000};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, sizes): x and `sizes` broadcast against each other.
struct Expand {
  static constexpr std::string_view kName = "expand";
  static constexpr Signature kSignature{2, 2, 0b10, true};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, axes?): without the given axes, which have size 1; by default, without all that have.
struct Squeeze {
  static constexpr std::string_view kName = "squeeze";
  static constexpr Signature kSignature{
      .required = 1, .most = 2, .host_operands = 0b10, .is_view = true, .number_operands = 0b10};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, axes): with axes of size 1 at the given places in the result.
struct Unsqueeze {
  static constexpr std::string_view kName = "unsqueeze";
  static constexpr Signature kSignature{
      .required = 2, .most = 2, .host_operands = 0b10, .is_view = true, .number_operands = 0b10};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x, sizes?): `parts` pieces along `axis`. By default they are equal, but for a shorter last one.
struct Split {
  static constexpr std::string_view kName = "split";
  static constexpr Signature kSignature{1, 2, 0b10, true};
  int64_t axis = 0;
  int64_t parts = 1;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("parts", parts);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x): windows of `size`, `step` apart along `axis`; a new last axis runs through each window.
struct Unfold {
  static constexpr std::string_view kName = "unfold";
  static constexpr Signature kSignature{.is_view = true};
  int64_t axis = 0;
  int64_t size = 1;
  int64_t step = 1;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("size", size);
    visit("step", step);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
