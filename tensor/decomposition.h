// Running an op that has a decomposition in place of kernels. Internal.
#pragma once

#include <span>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// The op's results on `device`, from real operands. They are dense, and share no storage.
Tensors run_decomposition(const Op& op, std::span<const Tensor> operands, Device device);

}  // namespace revenant
