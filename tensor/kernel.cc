#include "revenant/tensor/kernel.h"

#include "revenant/tensor/queue.h"

namespace revenant {

int64_t View::numel() const {
  int64_t count = 1;
  for (const int64_t size : sizes) count *= size;
  return count;
}

bool View::is_contiguous() const {
  int64_t expected = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (sizes[axis] != 1 && strides[axis] != expected) return numel() == 0;
    expected *= sizes[axis];
  }
  return true;
}

std::shared_ptr<const Derived> KernelRequest::packed(const Derivation& how,
                                                     std::span<const View> constants,
                                                     Packer pack) const {
  return pack_cache != nullptr ? pack_cache->packed(how, constants, pack) : pack(kKeepConstants);
}

std::unique_ptr<Queue> ComputingBackend::make_queue(Device /*device*/) { return nullptr; }

FlatLayout FlatLayout::dense(std::span<const TensorMeta> parameters) {
  FlatLayout layout;
  for (const TensorMeta& parameter : parameters) {
    const auto alignment = static_cast<int64_t>(64 / element_size(parameter.dtype));
    layout.offsets.push_back((layout.size + alignment - 1) / alignment * alignment);
    layout.size = layout.offsets.back() + parameter.numel().value();
  }
  return layout;
}

}  // namespace revenant
