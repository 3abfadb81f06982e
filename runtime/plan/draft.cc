#include "revenant/runtime/plan/draft.h"

#include <algorithm>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::plan {

Ref Draft::add_buffer(DType dtype, const Shape& sizes, Buffer::Kind kind, bool on_host,
                      size_t slot) {
  TensorMeta meta = TensorMeta::dense(dtype, sizes);
  buffers.push_back({kind, meta.nbytes(), on_host && !context.is_cpu(), slot});
  return {buffers.size() - 1, std::move(meta)};
}

Ref Draft::add_constant(const Tensor& tensor, bool on_host) {
  buffers.push_back({Buffer::Kind::kConstant, tensor.storage().nbytes(),
                     on_host && !context.is_cpu(), 0, tensor.storage()});
  return {buffers.size() - 1, meta_of(tensor)};
}

Tensor Draft::constant(const Ref& ref) const {
  if (!ref.present() || buffers[ref.buffer].kind != Buffer::Kind::kConstant ||
      ref.meta.is_symbolic())
    return {};
  return tensor_on(buffers[ref.buffer].constant, ref.meta);
}

Tensors Draft::derived(const Derivation& how, const Tensors& sources,
                       absl::FunctionRef<Tensors()> make) {
  const auto made = context.weights.computed(how, sources, make);
  kept_alive.push_back(made);
  return made->value;
}

Call Draft::copy(Ref from, Ref to, const graph::Node* node, std::string purpose) {
  const ops::Cast op{to.meta.dtype};
  from.meta.values.reset();
  to.meta.values.reset();
  Call call{CallKind::kCopy, op, {std::move(from)}, {std::move(to)}, node};
  call.purpose = std::move(purpose);
  return call;
}

void Draft::drop_dead_calls() {
  std::erase_if(calls, [](const Call& call) { return call.is_dead; });
}

}  // namespace revenant::plan
