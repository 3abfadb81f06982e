#pragma once

#include <cstdint>
#include <memory>

#include "revenant/tensor/tensor.h"

namespace revenant {

// While one lives, the tensors that this thread makes have all their metadata and no bytes, on any
// device. Literals from tensor() keep their values. The fake tensors may outlive the mode.
class FakeMode {
 public:
  FakeMode();
  ~FakeMode();
  FakeMode(const FakeMode&) = delete;
  FakeMode& operator=(const FakeMode&) = delete;

  // A fake tensor with `real`'s layout and device. Tensors that share a storage still do.
  Tensor to_fake(const Tensor& real);

  // The bytes that this mode's tensors would take on `device`, now and at most so far.
  // A symbolic size counts at its example, or else at its lower bound.
  int64_t live_bytes(Device device = kCpu) const;
  int64_t peak_bytes(Device device = kCpu) const;

 private:
  class Mode;
  std::unique_ptr<Mode> mode_;
};

}  // namespace revenant
