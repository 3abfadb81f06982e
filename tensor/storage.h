#pragma once

#include <cstdint>
#include <memory>
#include <source_location>

#include "revenant/tensor/device.h"
#include "revenant/tensor/dim.h"

namespace revenant {

// A run of bytes on a device, or, when fake, only its size and device. Copies share it.
class Storage {
 public:
  // An undefined storage.
  Storage() = default;

  // Uninitialised memory from the device's backend, aligned to 64 bytes on the CPU.
  static Storage allocate(size_t nbytes, Device device = kCpu);
  // Memory that you own. `owner`, if given, is released when the last tensor on it goes.
  static Storage wrap(void* data, size_t nbytes, Device device = kCpu,
                      std::shared_ptr<void> owner = nullptr);
  // Storage with no bytes.
  static Storage fake(Dim nbytes, Device device = kCpu, std::shared_ptr<void> owner = nullptr);

  bool defined() const { return body_ != nullptr; }
  // Never reused within a process, and unrelated to the address.
  uint64_t id() const;
  // Symbolic only for fake storage.
  const Dim& nbytes() const;
  Device device() const;
  bool is_fake() const;
  // The first byte. Throws for fake storage.
  void* data(const std::source_location& caller = std::source_location::current()) const;

 private:
  friend struct TensorAccess;
  struct Body;

  std::shared_ptr<Body> body_;
};

}  // namespace revenant
