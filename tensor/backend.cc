#include "revenant/tensor/backend.h"

#include <array>
#include <cstring>
#include <mutex>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/tensor_access.h"
#include "revenant/tensor/text.h"

namespace revenant {
namespace {

class Registry {
 public:
  static Registry& get() {
    static Registry registry;
    return registry;
  }

  std::shared_ptr<Backend> find(DeviceType type) {
    const std::scoped_lock lock(mutex_);
    return backends_[static_cast<size_t>(type)];
  }

  void set(DeviceType type, std::shared_ptr<Backend> backend) {
    const std::scoped_lock lock(mutex_);
    auto& slot = backends_[static_cast<size_t>(type)];
    // Callers of kernels_for may still be using the kernels of the one that goes.
    if (slot && slot->kernels() != nullptr) retired_.push_back(slot);
    slot = std::move(backend);
  }

  const KernelSet& cpu_kernels() const { return *builtin_->kernels(); }

 private:
  std::mutex mutex_;
  std::shared_ptr<Backend> builtin_ = default_cpu_backend();
  std::array<std::shared_ptr<Backend>, 4> backends_ = {builtin_};
  std::vector<std::shared_ptr<Backend>> retired_;
};

}  // namespace

void Backend::upload(void* data, const void* host, size_t nbytes, Device /*device*/) {
  if (nbytes > 0) std::memcpy(data, host, nbytes);
}

void Backend::download(void* host, const void* data, size_t nbytes, Device /*device*/) {
  if (nbytes > 0) std::memcpy(host, data, nbytes);
}

void register_backend(DeviceType type, std::shared_ptr<Backend> backend) {
  if (!backend) refuse("register_backend: expected a backend, but got null");
  if (type == DeviceType::kMeta) refuse("register_backend: the meta device has no memory to serve");
  if (type == DeviceType::kCpu && !backend->is_host_addressable()) {
    refuse("register_backend: a backend for the CPU must be host addressable");
  }
  Registry::get().set(type, std::move(backend));
}

std::shared_ptr<Backend> backend_for(Device device) {
  if (std::shared_ptr<Backend> backend = Registry::get().find(device.type)) return backend;
  if (device.type == DeviceType::kMeta) {
    fail(ErrorKind::kDevice, "the meta device has no memory. Move to a real one with to(kCpu).");
  }
  fail(ErrorKind::kDevice, device, " has no backend. ",
       device.type == DeviceType::kCuda ? "Link //:cuda and call cuda::enable()"
                                        : "Call register_backend()",
       ", or use FakeMode, or move to the CPU with to(kCpu).");
}

const KernelSet& kernels_for(Device device) {
  if (device == kCpu) return Registry::get().cpu_kernels();
  const std::shared_ptr<Backend> backend = backend_for(device);
  if (backend->kernels() != nullptr) return *backend->kernels();
  if (backend->is_host_addressable()) return Registry::get().cpu_kernels();
  fail(ErrorKind::kUnsupported, device,
       " only stores tensors. To compute, move them with to(kCpu).");
}

}  // namespace revenant
