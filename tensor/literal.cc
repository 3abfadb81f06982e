#include "revenant/tensor/literal.h"

#include <algorithm>

#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {

Tensor literal_values(const Tensor& tensor) {
  const auto& storage = TensorAccess::body(tensor.storage());
  if (!storage.is_fake) return storage.is_literal ? tensor : Tensor();
  TensorMeta meta = meta_of(tensor);
  if (!storage.literal_bytes.defined() || meta.is_symbolic()) return {};
  // Fewer bytes than the storage has are one element, which fills it.
  if (!storage.literal_bytes.nbytes().same_as(storage.nbytes)) {
    if (!storage.literal_bytes.nbytes().same_as(element_size(meta.dtype))) return {};
    std::ranges::fill(meta.strides, 0);
    meta.offset = 0;
  }
  return tensor_on(storage.literal_bytes, std::move(meta));
}

void keep_literal(const Op& op, std::span<const Tensor> operands, const Tensor& result) {
  if (op.as<ops::Copy>() == nullptr && op.as<ops::Cast>() == nullptr &&
      op.as<ops::Full>() == nullptr) {
    return;
  }
  Tensor source = literal_values(operands[0]);
  if (!source.defined() || source.numel().same_as(0)) return;
  if (std::ranges::all_of(source.strides(), [](const Dim& stride) { return stride.same_as(0); })) {
    source = Tensor(source.storage(), source.dtype(), {}, {}, source.storage_offset());
  }
  const RealMode real;
  TensorAccess::body(result.storage()).literal_bytes = source.to(result.dtype()).clone().storage();
}

}  // namespace revenant
