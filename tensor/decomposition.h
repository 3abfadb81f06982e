// Running an op that has a decomposition in place of kernels. Internal.
#pragma once

#include <span>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// Whether `op` runs on `device` as other ops, for lack of a kernel for these operands.
bool runs_decomposed(const Op& op, Operands operands, Device device);

// The op's results on `device`, from real operands. They are dense, and share no storage.
Tensors run_decomposition(const Op& op, std::span<const Tensor> operands, Operands metas,
                          size_t result_count, Device device);

}  // namespace revenant
