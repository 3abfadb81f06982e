// Spelling a computation in ops, without knowing whether it is run or recorded. Internal.
#pragma once

#include "revenant/tensor/ops/elementwise.h"

namespace revenant {

// A composer knows dtypes but no sizes, so what is spelled with it holds at every size and rank.
// Code that needs a size computes it, starting from ops::ShapeOf.
class Composer {
 public:
  virtual ~Composer() = default;

  virtual DType dtype(ValueId value) const = 0;
  // Applies an op that gives `result_count` results.
  virtual ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) = 0;
  // A constant with no axes.
  virtual ValueId scalar(double value, DType dtype) = 0;

  ValueId add(const Op& op, ValueIds operands);
  // An int64 vector, such as a list of axes.
  ValueId list(const Ints& values);
  // `value` itself if it already has that dtype.
  ValueId cast(ValueId value, DType dtype);
  ValueId apply(ops::Unary::Kind kind, ValueId x);
  ValueId apply(ops::Binary::Kind kind, ValueId a, ValueId b);
  // With `b` in a's dtype.
  ValueId apply_number(ops::Binary::Kind kind, ValueId a, double b);

  // Whether `op` would do arithmetic on an operand whose dtype is narrow.
  bool must_widen(const Op& op, const ValueIds& operands) const;
  // Widens such operands, applies `op`, and converts its results back.
  ValueIds add_widened(const Op& op, ValueIds operands, size_t result_count);
};

}  // namespace revenant
