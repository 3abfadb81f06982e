// Normalisation, on float32 or float64.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x, weight?, bias?) -> (y, and if asked for, mean and 1 / sqrt(variance + eps)): over all axes
// from `axis` on. Weight and bias broadcast to x. The statistics keep x's rank and dtype.
struct LayerNorm {
  static constexpr std::string_view kName = "layer_norm";
  static constexpr Signature kSignature{1, 3};
  int64_t axis = -1;
  double eps = 1e-5;
  bool statistics = false;

  void fields(FieldVisitor& visit) {
    visit("axis", axis);
    visit("eps", eps);
    visit("statistics", statistics);
  }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

// (x [batch, channels, ...], weight?, bias?, mean?, variance?), each [channels]:
// (x - mean) / sqrt(variance + eps) * weight + bias, leaving out the steps whose operand is absent.
struct BatchNorm {
  static constexpr std::string_view kName = "batch_norm";
  static constexpr Signature kSignature{1, 5};
  double eps = 1e-5;

  void fields(FieldVisitor& visit) { visit("eps", eps); }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
