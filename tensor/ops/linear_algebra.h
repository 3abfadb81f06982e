// Matrix products.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (a, b): NumPy's matmul, with vectors and broadcast batches, on float32, float64, int64 or int32.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  static constexpr Signature kSignature{2, 2};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};

// (x [..., in], weight [out, in], bias [out]?) -> [..., out], on float32 or float64.
struct Linear {
  static constexpr std::string_view kName = "linear";
  static constexpr Signature kSignature{2, 3};

  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};

}  // namespace revenant::ops
