// Activations that are a few elementwise ops in a row, which plans fuse into one pass.
#pragma once

#include "revenant/tensor/composer.h"
#include "revenant/tensor/ops/checks.h"

namespace revenant::ops {

// The signature and shape rule of a function of each element of one float32 or float64 tensor.
struct FloatFunction {
  static constexpr Signature kSignature{};

  Metas infer(Operands in) const {
    check_float(in[0]);
    return dense_result(in[0].dtype, in[0].sizes);
  }
};

// (x): x * tanh(softplus(x)).
struct Mish : FloatFunction {
  static constexpr std::string_view kName = "mish";

  ValueIds decompose(Composer& out, const ValueIds& in) const {
    const ValueId gate = out.apply(Unary::Kind::kTanh, out.apply(Unary::Kind::kSoftplus, in[0]));
    return {out.apply(Binary::Kind::kMul, in[0], gate)};
  }
};

// (x): x / (|x| + 1).
struct Softsign : FloatFunction {
  static constexpr std::string_view kName = "softsign";

  ValueIds decompose(Composer& out, const ValueIds& in) const {
    const ValueId size = out.apply(Unary::Kind::kAbs, in[0]);
    return {out.apply(Binary::Kind::kDiv, in[0], out.apply_number(Binary::Kind::kAdd, size, 1))};
  }
};

using CompositeActivations = List<Mish, Softsign>;

}  // namespace revenant::ops
