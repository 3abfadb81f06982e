#include "revenant/weights/tensor_bytes.h"

#include <algorithm>
#include <unordered_set>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/weights/limits.h"

namespace revenant {

RowMajorBytes::RowMajorBytes(const Tensor& tensor) {
  if (tensor.numel() > 0) pending_.push_back(tensor);
}

std::span<const std::byte> RowMajorBytes::next() {
  constexpr int64_t kPieceBytes = 4 << 20;
  if (pending_.empty()) return {};
  current_ = std::move(pending_.back());
  pending_.pop_back();
  const bool is_ready = current_.device() == kCpu && current_.is_contiguous();
  while (!is_ready && current_.nbytes() > kPieceBytes) {
    const TensorMeta whole = meta_of(current_);
    size_t axis = 0;
    while (whole.sizes[axis] == 1) ++axis;
    const Dim half = whole.sizes[axis] / 2;
    const Storage storage = current_.storage();
    pending_.push_back(tensor_on(storage, narrowed(whole, axis, half, whole.sizes[axis] - half)));
    current_ = tensor_on(storage, narrowed(whole, axis, 0, half));
  }
  const RealMode real;
  current_ = current_.contiguous().to(kCpu);
  return {static_cast<const std::byte*>(current_.data_ptr()),
          static_cast<size_t>(current_.nbytes().value())};
}

void check_writable(const NamedTensors& tensors) {
  kTensorLimit.check(tensors.size());
  std::unordered_set<std::string_view> names;
  for (const auto& [name, tensor] : tensors) {
    kNameLimit.check(name.size());
    if (!names.insert(name).second) refuse("two tensors are named ", quote(name));
    if (!tensor.defined()) refuse(quote(name), " is an undefined tensor");
    if (std::ranges::any_of(tensor.sizes(), &Dim::is_symbolic)) {
      fail(ErrorKind::kSymbolic, quote(name), " has the symbolic shape ", tensor.sizes());
    }
  }
}

}  // namespace revenant
