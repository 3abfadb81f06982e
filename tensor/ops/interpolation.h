// The weights of neighbours in interpolation. Internal.
#pragma once

#include "revenant/tensor/term.h"

namespace revenant::ops {

// Of a neighbour at this signed distance. It reaches zero at 1.
inline Term linear_weight(Term distance) {
  return (1 - distance.apply(UnaryKind::kAbs)).apply(UnaryKind::kRelu);
}

// Keys' cubic kernel, whose slope at a distance of 1 is `a`. It reaches zero at 2.
inline Term cubic_weight(Term distance, double a) {
  const Term d = distance.apply(UnaryKind::kAbs).apply(BinaryKind::kMinimum, 2);
  const Term close = ((a + 2) * d - (a + 3)) * d * d + 1;
  return (d <= 1).choose(close, a * (d - 1) * (d - 2) * (d - 2));
}

}  // namespace revenant::ops
