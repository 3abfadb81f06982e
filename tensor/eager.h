// Running one op at once on real tensors: a kernel's two halves, back to back. Internal.
#pragma once

#include <span>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// Computes `results`, which are dense, from `operands`, which are on their device or are host
// operands.
void run_kernel(const Op& op, std::span<const Tensor> operands, std::span<const Tensor> results);

// Copies between tensors of equal sizes and dtype, on one device, that do not overlap.
void copy_elements(const Tensor& source, const Tensor& destination);

// A dense copy of `source` on `device`.
Tensor copy_to_device(const Tensor& source, Device device);

}  // namespace revenant
