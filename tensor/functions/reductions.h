// Functions that combine elements along axes. No axes means all of them.
#pragma once

#include <cstdint>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// Sums and products of integers or bools are int64.
Tensor sum(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
Tensor prod(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
Tensor cumsum(const Tensor& x, int64_t axis);
Tensor mean(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
// The Euclidean norm.
Tensor norm(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
// The largest and smallest values. An axis of size 0 is an error.
Tensor amax(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
Tensor amin(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
// Whether any element, or every one, is not zero.
Tensor any(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
Tensor all(const Tensor& x, const std::vector<int64_t>& axes = {}, bool keepdim = false);
// The int64 index of the first largest or smallest value.
Tensor argmax(const Tensor& x, int64_t axis, bool keepdim = false);
Tensor argmin(const Tensor& x, int64_t axis, bool keepdim = false);

// Both subtract the largest value first, so they do not overflow.
Tensor softmax(const Tensor& x, int64_t axis);
Tensor log_softmax(const Tensor& x, int64_t axis);

// The indices are int64.
struct TopKResult {
  Tensor values;
  Tensor indices;
};
// The k largest or smallest values, best first.
TopKResult topk(const Tensor& x, const Dim& k, int64_t axis = -1, bool largest = true);

// The largest absolute difference between two real tensors of one shape. Equal infinities and
// NaN in both count as no difference; NaN in only one gives infinity.
double max_abs_difference(const Tensor& a, const Tensor& b);

}  // namespace revenant
