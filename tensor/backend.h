#pragma once

#include <cstddef>
#include <memory>

#include "revenant/tensor/device.h"

namespace revenant {

// The memory of one type of device. Subclass it and call register_backend to plug in your own.
// Its methods may be called from any thread.
class Backend {
 public:
  virtual ~Backend() = default;

  // Memory aligned to at least 64 bytes. Throws an Error when there is none.
  virtual void* allocate(size_t nbytes, Device device) = 0;
  virtual void deallocate(void* data, size_t nbytes, Device device) noexcept = 0;

  // Whether the CPU can read and write this memory. If so, the CPU's kernels run on it.
  virtual bool is_host_addressable() const { return true; }
  // Copies to and from host memory, which may be reused on return. The default is memcpy.
  virtual void upload(void* data, const void* host, size_t nbytes, Device device);
  virtual void download(void* host, const void* data, size_t nbytes, Device device);
};

// Serves all later allocations on devices of `type`. Existing storage keeps its backend alive.
void register_backend(DeviceType type, std::shared_ptr<Backend> backend);

}  // namespace revenant
