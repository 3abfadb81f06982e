#pragma once

#include "revenant/cpu/kernels.h"
#include "revenant/tensor/ops/narrow_products.h"

namespace revenant::cpu {

// Each x may have any strides but along its last axis, which must be dense.
KernelPtr prepare(const ops::NarrowProducts& op, const KernelRequest& request);

}  // namespace revenant::cpu
