#pragma once

#include <memory>

#include "revenant/tensor/backend.h"

namespace revenant::cpu {

// Host memory, and the kernels that run on it.
std::shared_ptr<Backend> make_backend();

}  // namespace revenant::cpu
