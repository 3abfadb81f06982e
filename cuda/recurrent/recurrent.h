// The recurrent op: which way a call runs, and where its weights come from.
#pragma once

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cuda {

std::unique_ptr<Kernel> prepare_recurrent(const ops::Recurrent& op, const KernelRequest& request);

// cuDNN's offsets, wherever each parameter can be one view of its weight space.
FlatLayout recurrent_flat_layout(const ops::Recurrent& op, std::span<const TensorMeta> parameters,
                                 Device device);

}  // namespace revenant::cuda
