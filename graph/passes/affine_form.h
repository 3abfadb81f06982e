// A matrix in a loop's block, as a sum of other matrices times constant weights. However a cell
// joins, splits and slices its products, each of its gates has one such form.
#pragma once

#include <map>

#include "revenant/graph/passes/loop_body.h"

namespace revenant::graph {

struct AffineForm {
  std::map<ValueId, Tensor> weights;  // For each source, [width, the source's width].
  Tensor bias;                        // [width].

  int64_t width() const { return bias.size(0).value(); }
};

// Nothing if the value has no such form. It holds only if every source is a matrix.
std::optional<AffineForm> affine_form(const LoopBody& body, ValueId value);

}  // namespace revenant::graph
