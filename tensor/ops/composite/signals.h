// Parts of signal processing that are other ops in a row.
#pragma once

#include "revenant/tensor/composer.h"

namespace revenant::ops {

// (y, x): the angle of the point (x, y), from -pi to pi.
struct Atan2 {
  static constexpr std::string_view kName = "atan2";
  static constexpr Signature kSignature{2, 2};

  Metas infer(Operands in) const;
  ValueIds decompose(Composer& out, const ValueIds& in) const;
};

// (x [..., frames, size]) -> [..., (frames - 1) * hop + size]: the sum of the frames, each of which
// starts `hop` after the one before.
struct OverlapAdd {
  static constexpr std::string_view kName = "overlap_add";
  static constexpr Signature kSignature{};
  int64_t hop = 1;

  void fields(FieldVisitor& visit) { visit("hop", hop); }
  Metas infer(Operands in) const;
  ValueIds decompose(Composer& out, const ValueIds& in) const;
};

using CompositeSignals = List<Atan2, OverlapAdd>;

}  // namespace revenant::ops
