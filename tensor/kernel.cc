#include "revenant/tensor/kernel.h"

#include <bit>

#include "revenant/base/text.h"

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

std::shared_ptr<const void> PackCache::get(
    std::string_view format, std::span<const View> constants,
    const std::function<std::shared_ptr<const void>()>& pack) {
  std::string key(format);
  for (const View& view : constants) {
    if (view.present && view.storage_id == 0) return pack();
    key += text('|', view.storage_id, '+', view.offset, view.dtype, view.sizes, view.strides);
  }
  {
    const std::scoped_lock lock(mutex_);
    if (std::shared_ptr<const void> found = entries_[key].lock()) return found;
  }
  std::shared_ptr<const void> packed = pack();
  const std::scoped_lock lock(mutex_);
  if (std::has_single_bit(entries_.size())) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
  }
  entries_[key] = packed;
  return packed;
}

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
