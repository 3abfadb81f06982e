#include "revenant/tensor/registry.h"

#include <mutex>

#include "revenant/base/text.h"
#include "revenant/cpu/backend.h"

namespace revenant {
namespace {

const KernelSet* own_kernels(const Backend& backend) {
  const auto* computing = dynamic_cast<const ComputingBackend*>(&backend);
  return computing != nullptr ? &computing->kernels() : nullptr;
}

class Registry {
 public:
  static Registry& get() {
    static Registry registry;
    return registry;
  }

  std::shared_ptr<Backend> find(DeviceType type) {
    const std::scoped_lock lock(mutex_);
    return slot_of(type);
  }

  void set(DeviceType type, std::shared_ptr<Backend> backend) {
    const std::scoped_lock lock(mutex_);
    auto& slot = slot_of(type);
    // The replaced backend is kept alive, since callers of kernels_for may still use its kernels.
    if (slot && own_kernels(*slot) != nullptr) retired_.push_back(slot);
    slot = std::move(backend);
  }

  const KernelSet& cpu_kernels() const { return builtin_->kernels(); }

 private:
  std::shared_ptr<Backend>& slot_of(DeviceType type) {
    switch (type) {
      case DeviceType::kCpu:
        return cpu_;
      case DeviceType::kCuda:
        return cuda_;
      case DeviceType::kCustom:
        return custom_;
      case DeviceType::kMeta:
        break;
    }
    return meta_;
  }

  std::mutex mutex_;
  std::shared_ptr<ComputingBackend> builtin_ = cpu::make_backend();
  std::shared_ptr<Backend> cpu_ = builtin_;
  std::shared_ptr<Backend> cuda_;
  std::shared_ptr<Backend> custom_;
  std::shared_ptr<Backend> meta_;  // Stays null: register_backend refuses it.
  std::vector<std::shared_ptr<Backend>> retired_;
};

}  // namespace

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
  if (const KernelSet* kernels = own_kernels(*backend)) return *kernels;
  if (backend->is_host_addressable()) return Registry::get().cpu_kernels();
  fail(ErrorKind::kUnsupported, device,
       " only stores tensors. To compute, move them with to(kCpu).");
}

Abilities abilities_of(Device device, const CudaOptions& options) {
  // Memory that only borrows the CPU's kernels is not where their passes put new constants.
  const bool has_own = device == kCpu || own_kernels(*backend_for(device)) != nullptr;
  return has_own ? kernels_for(device).abilities(options) : Abilities();
}

std::unique_ptr<Queue> make_queue(Device device) {
  std::shared_ptr<Backend> backend = backend_for(device);
  auto* computing = dynamic_cast<ComputingBackend*>(backend.get());
  std::unique_ptr<Queue> own = computing != nullptr ? computing->make_queue(device) : nullptr;
  return own ? std::move(own) : std::make_unique<Queue>(std::move(backend), device);
}

Queue* thread_queue(Device device) {
  if (device == kCpu) return nullptr;
  auto* computing = dynamic_cast<ComputingBackend*>(backend_for(device).get());
  return computing != nullptr ? computing->thread_queue(device) : nullptr;
}

void wait_for(Device device) {
  if (Queue* queue = thread_queue(device)) queue->wait();
}

}  // namespace revenant
