#include "revenant/runtime/plan/device_wait.h"

#include "revenant/tensor/tensor_access.h"

namespace revenant::plan {

void wait_for(Device device) {
  if (device == kCpu) return;
  const std::shared_ptr<Backend> backend = backend_for(device);
  // Only a backend with its own kernels queues work, and any download waits for that.
  if (backend->kernels() != nullptr) backend->download(nullptr, nullptr, 0, device);
}

}  // namespace revenant::plan
