// Random numbers as a pure function of a seed, so that a graph can hold them.
#pragma once

#include "revenant/tensor/composer.h"

namespace revenant::ops {

// (int64 seed, sizes): float32 numbers, uniform on [0, 1) or standard normal. Each is a hash of the
// seed, the stream and its place, so every backend draws the same.
struct Random {
  static constexpr std::string_view kName = "random";
  static constexpr Signature kSignature{2, 2, 0b10};
  bool normal = false;
  int64_t stream = 0;  // Tells apart the nodes that share a seed. Its low 32 bits count.

  void fields(FieldVisitor& visit) {
    visit("normal", normal);
    visit("stream", stream);
  }
  DType result_dtype(std::span<const DType> /*in*/, size_t /*result*/) const { return kFloat32; }
  Metas infer(Operands in) const;
  ValueIds decompose(Composer& out, const ValueIds& in) const;
};

}  // namespace revenant::ops
