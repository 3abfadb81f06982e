// Einstein summation, as views and matrix products.
#pragma once

#include <string>

#include "revenant/tensor/composer.h"

namespace revenant::ops {

// (operands...): NumPy's einsum. Operands are multiplied from left to right.
struct Einsum {
  static constexpr std::string_view kName = "einsum";
  static constexpr Signature kSignature{1, Signature::kAny};
  std::string equation = {};

  // Throws unless the equation is well formed, and has that many operands.
  void check_equation(size_t operand_count) const;
  void fields(FieldVisitor& visit) { visit("equation", equation); }
  Metas infer(Operands in) const;
  ValueIds decompose(Composer& out, const ValueIds& in) const;
};

}  // namespace revenant::ops
