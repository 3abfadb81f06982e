// Gathers and scatters whose constant indices are evenly spaced are only strided views.
#pragma once

#include <optional>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant::plan {

// The part of `x` that the op's `indices` name, shaped like a gather's result or a scatter's
// updates. Nothing if the op is not of that family, or an index is irregular or out of range.
std::optional<TensorMeta> indexed_part(const Op& op, const TensorMeta& x, const Tensor& indices);

// Whether the op writes its updates, unchanged, over a copy of x.
bool is_plain_scatter(const Op& op);

}  // namespace revenant::plan
