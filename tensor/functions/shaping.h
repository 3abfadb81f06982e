// Views, joins and indexing. Each follows the PyTorch function of the same name.
#pragma once

#include <cstdint>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// As the end of a slice: up to and including the last element.
inline constexpr int64_t kEnd = INT64_MAX;

// A view where one exists, and a copy otherwise. One size may be -1.
Tensor reshape(const Tensor& x, const Shape& sizes);
// Merges the axes from `first` to `last`, like reshape.
Tensor flatten(const Tensor& x, int64_t first = 0, int64_t last = -1);

// These are always views.
Tensor permute(const Tensor& x, const std::vector<int64_t>& order);
Tensor transpose(const Tensor& x, int64_t a, int64_t b);
Tensor movedim(const Tensor& x, int64_t from, int64_t to);
// Removes `axis`, which must have size 1: a rank never depends on a size.
Tensor squeeze(const Tensor& x, int64_t axis);
Tensor unsqueeze(const Tensor& x, int64_t axis);
// Repeats axes of size 1. A size of -1 keeps x's.
Tensor expand(const Tensor& x, const Shape& sizes);
// x[start:end:step] along `axis`. Negative bounds count from the end, and bounds are clamped.
Tensor slice(const Tensor& x, int64_t axis, const Dim& start, const Dim& end = kEnd,
             int64_t step = 1);
// Exactly `length` elements from `start`.
Tensor narrow(const Tensor& x, int64_t axis, const Dim& start, const Dim& length);
// x[index] along `axis`, which goes away.
Tensor select(const Tensor& x, int64_t axis, const Dim& index);
// Windows of `size`, `step` apart; a new last axis runs through each.
Tensor unfold(const Tensor& x, int64_t axis, int64_t size, int64_t step);
// Pieces of the given sizes.
Tensors split(const Tensor& x, const Shape& sizes, int64_t axis = 0);
// At most `chunks` pieces, equal but for a shorter last one.
Tensors chunk(const Tensor& x, int64_t chunks, int64_t axis = 0);
// Every select() along `axis`, whose size must be a number.
Tensors unbind(const Tensor& x, int64_t axis = 0);

// These always copy.
Tensor cat(const Tensors& parts, int64_t axis = 0);
Tensor stack(const Tensors& parts, int64_t axis = 0);
Tensor flip(const Tensor& x, const std::vector<int64_t>& axes);
Tensor tile(const Tensor& x, const Shape& repeats);

enum class PadMode : uint8_t { kConstant, kReflect, kReplicate, kCircular };
// `pads` is {before, after} for the last axis, then for the one before it, and so on.
Tensor pad(const Tensor& x, const Shape& pads, PadMode mode = PadMode::kConstant, double value = 0);

// The slices of x along `axis` that the vector `index` names.
Tensor index_select(const Tensor& x, int64_t axis, const Tensor& index);
// The rows of `weight` that `indices`, of any shape, names.
Tensor embedding(const Tensor& indices, const Tensor& weight);
// One element of x for each of `index`, which gives its place along `axis`.
Tensor gather(const Tensor& x, int64_t axis, const Tensor& index);
// The inverse of gather: a copy of x with `source`, shaped like `index`, written in.
Tensor scatter(const Tensor& x, int64_t axis, const Tensor& index, const Tensor& source);

}  // namespace revenant
