// Device memory, in the order of this thread's stream.
#pragma once

#include <cstddef>
#include <memory>

#include "revenant/cuda/nvidia.h"
#include "revenant/tensor/device.h"

namespace revenant::cuda {

// This thread's stream on a usable device. It outlives the thread's other objects.
cudaStream_t& thread_stream(Device device);

// Memory on `device`, which must be current; null for no bytes. Throws kLimit if there is none.
void* allocate(size_t nbytes, Device device);

// Frees memory once this thread's stream gets here. Any device may be current.
void release(void* data, Device device) noexcept;

struct Releaser {
  Device device;
  void operator()(std::byte* data) const { release(data, device); }
};
using Buffer = std::unique_ptr<std::byte, Releaser>;

}  // namespace revenant::cuda
