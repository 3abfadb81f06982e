// Which GPUs there are, and what is missing when there are none.
#pragma once

#include <cstddef>

#include "revenant/base/error.h"
#include "revenant/tensor/device.h"

namespace revenant::cuda {

inline constexpr int kMaxDevices = 64;

// At least one. Throws, saying what is missing, otherwise.
int count_devices();

// Throws unless `device` is there and can run the kernels.
void check_usable(Device device);

// What a kernel's launch may ask for.
struct DeviceLimits {
  int multiprocessors = 1;
  size_t shared_bytes = 0;     // For one block.
  int cooperating_blocks = 0;  // Of any size, that can wait for each other.
};
DeviceLimits limits_of(Device device);

// Whether it can allocate in the order of a stream. Some virtual GPUs cannot.
bool has_memory_pools(Device device);

}  // namespace revenant::cuda
