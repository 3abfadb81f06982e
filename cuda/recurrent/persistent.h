#pragma once

#include <memory>

#include "revenant/cuda/descriptors.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cuda {

// The stack on our own persistent kernel, for a cell that cuDNN has too. Null if it is not float32,
// has a projection, does not fit the device, or would be slower than with cuDNN.
std::unique_ptr<Kernel> prepare_persistent(const ops::Recurrent& op, const RnnConfig& config,
                                           const KernelRequest& request);

}  // namespace revenant::cuda
