// Which GPUs there are, and what is missing when there are none.
#pragma once

#include "revenant/base/error.h"
#include "revenant/tensor/device.h"

namespace revenant::cuda {

inline constexpr int kMaxDevices = 64;

// At least one. Throws, saying what is missing, otherwise.
int count_devices();

// Throws unless `device` is there and can run the kernels.
void check_usable(Device device);

}  // namespace revenant::cuda
