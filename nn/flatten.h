// Putting a recurrent module's parameters on one storage. Internal.
#pragma once

#include "revenant/nn/module.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::nn {

// Whether flatten() has work to do. Decides by storage identity and byte range, and reads no
// pointer. Throws if some parameters are real and some fake.
bool needs_flattening(const Module& module, const ops::Recurrent& op, const Tensors& parameters);

// Points each parameter at a copy of itself in one new storage.
void flatten(const ops::Recurrent& op, const Tensors& parameters);

}  // namespace revenant::nn
