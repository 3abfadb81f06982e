#pragma once

#include <memory>

#include "revenant/tensor/backend.h"

namespace revenant::cuda {

// The one backend that serves every GPU.
std::shared_ptr<Backend> backend();

}  // namespace revenant::cuda
