// Finding the backend that serves a device. Internal.
#pragma once

#include <memory>

#include "revenant/tensor/backend.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/queue.h"

namespace revenant {

// Throws, saying what is missing, if none is registered.
std::shared_ptr<Backend> backend_for(Device device);

// The kernels that run on `device`'s memory. Throws if there are none.
const KernelSet& kernels_for(Device device);

// What plans for `device` may ask of them.
Abilities abilities_of(Device device, const CudaOptions& options);

std::unique_ptr<Queue> make_queue(Device device);
// That of this thread's eager calls. Null if they are done when they return.
Queue* thread_queue(Device device);

// Returns once the work that this thread has queued on `device` is done.
void wait_for(Device device);

}  // namespace revenant
