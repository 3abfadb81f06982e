#pragma once

#include <memory>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::cpu {

// A float32 transposed convolution as one matrix product, which gives each input position's whole
// window; the windows are then added up where they overlap. For large strides.
std::unique_ptr<Kernel> overlap_add_kernel(const ops::ConvTranspose& op,
                                           const KernelRequest& request);

}  // namespace revenant::cpu
