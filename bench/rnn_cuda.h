#pragma once

#include "revenant/tensor/device.h"

namespace revenant::bench {

// Registers the named shapes on a GPU, eager and exported. Throws if it cannot be used.
void register_cuda_benchmarks(Device device);

}  // namespace revenant::bench
