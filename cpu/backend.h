#pragma once

#include <memory>

#include "revenant/tensor/kernel.h"

namespace revenant::cpu {

// Host memory, and the kernels that run on it.
std::shared_ptr<ComputingBackend> make_backend();

}  // namespace revenant::cpu
