// An op that only the planner makes.
#pragma once

#include <optional>

#include "revenant/tensor/ops/elementwise.h"

namespace revenant::ops {

// (addend?, total?, then for each product: x [rows, groups, in], weight [out, groups * in],
// bias [out]?) -> (y, total + y if there is a total). y is the activation of the sum of the addend
// and the products. All is float32, and what has no sizes here is [rows, out].
//
// Layers of a few channels, as in amplifier models, cost less than the calls that run them. Here a
// layer is one call, which reads the taps of a window where they lie. Weights must be constants.
struct NarrowProducts {
  static constexpr size_t kAddend = 0;
  static constexpr size_t kTotal = 1;
  static constexpr size_t kFirstProduct = 2;
  // Places among the operands of one product.
  enum Part : uint8_t { kInput = 0, kWeight = 1, kBias = 2, kParts = 3 };
  static constexpr std::string_view kName = "narrow_products";
  static constexpr Signature kSignature{0, Signature::kAny};
  static constexpr int64_t kMaxOut = 32;
  static constexpr int64_t kMaxIn = 512;  // For each product, with its groups.
  static constexpr size_t kMaxProducts = 4;

  std::optional<Unary> activation;

  static bool can_apply(Unary::Kind kind) {
    using enum UnaryKind;
    return kind == kRelu || kind == kLeakyRelu || kind == kTanh || kind == kSigmoid;
  }
  double flops(Operands in, const Metas& out) const {
    double depth = 0;
    for (size_t i = kFirstProduct + kWeight; i < in.size(); i += kParts)
      depth += static_cast<double>(in[i].sizes[1].value());
    return 2 * depth * element_count(out[0]);
  }
};

}  // namespace revenant::ops
