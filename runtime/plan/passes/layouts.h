// Reasoning about strided layouts within one buffer.
#pragma once

#include <optional>

#include "revenant/tensor/meta.h"

namespace revenant::plan {

// False only if no element is in both.
bool may_overlap(const TensorMeta& a, const TensorMeta& b);

// A copy pairs each element of `from`, which has no repeats, with one of `to`. Gives where the
// elements of `view` land, if they all lie in `from` and strides can say where. `fills_buffer`
// vouches that every element of the buffer is in `from`.
std::optional<TensorMeta> follow(const TensorMeta& view, const TensorMeta& from,
                                 const TensorMeta& to, bool fills_buffer);

// Splits the axes of `view` where they cross from one axis of `box` into the next, which lets
// follow() succeed more often. `twin` has the same sizes, and is split alike.
void split_axes(TensorMeta& view, TensorMeta& twin, const TensorMeta& box);

// Whether neighbours along the last axis that is not 1 are neighbours in memory.
bool has_dense_rows(const TensorMeta& meta);

}  // namespace revenant::plan
