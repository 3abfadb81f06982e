#include "revenant/runtime/plan/placement.h"

#include "revenant/tensor/eager.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::plan {

Known Placement::add_input(DType dtype, const Shape& sizes, bool on_host) {
  Ref ref = draft_.add_buffer(dtype, sizes, Buffer::Kind::kInput, on_host, slot_count_++);
  return {{std::move(ref.meta)}, ref.buffer};
}

void Placement::add_output(ValueId id, std::string purpose, bool on_host) {
  const Ref value = locate(id, on_host);
  const Ref output = draft_.add_buffer(value.meta.dtype, value.meta.sizes, Buffer::Kind::kOutput,
                                       on_host, slot_count_++);
  draft_.calls.push_back(Draft::copy(value, output, nullptr, std::move(purpose)));
}

Ref Placement::define_dense(ValueId id, const TensorMeta& like) {
  const Ref ref = draft_.add_buffer(like.dtype, like.sizes);
  define(id, ref);
  return ref;
}

size_t Placement::buffer_of(ValueId id) {
  const Known& known = knowledge_.at(id);
  if (known.buffer != Ref::kAbsent) return known.buffer;
  // Not noted in `known`, because other blocks' drafts share it and have buffers of their own.
  if (known.fact.constant.defined()) return draft_.add_constant(known.fact.constant, true).buffer;
  Ref filled =
      draft_.add_buffer(known.fact.meta.dtype, known.fact.meta.sizes, Buffer::Kind::kArena, true);
  filled.meta.values = known.fact.meta.values;
  draft_.calls.push_back({CallKind::kFill, ops::Sizes{}, {}, {filled}});
  return filled.buffer;
}

Ref Placement::locate(ValueId id, bool on_host) {
  if (id == kAbsent) return {};
  Ref ref{buffer_of(id), knowledge_.meta(id)};
  ref.meta.values.reset();
  const Buffer buffer = draft_.buffers[ref.buffer];
  if (draft_.context.is_cpu() || buffer.on_host == on_host) return ref;
  // The whole buffer crosses, so that every view of it keeps its layout.
  const Dim count = buffer.nbytes / element_size(ref.meta.dtype);
  if (buffer.kind == Buffer::Kind::kConstant) {
    const Tensor whole(buffer.constant, ref.meta.dtype, {count});
    const auto upload = [&] { return Tensors{copy_to_device(whole, draft_.context.graph.device)}; };
    return {draft_.add_constant(draft_.derived({"upload"}, {whole}, upload)[0]).buffer, ref.meta};
  }
  if (!transferred_.contains(ref.buffer)) {
    const Ref twin = draft_.add_buffer(ref.meta.dtype, {count}, Buffer::Kind::kArena, on_host);
    draft_.calls.push_back({CallKind::kTransfer, ops::Copy{}, {{ref.buffer, twin.meta}}, {twin}});
    transferred_[ref.buffer] = twin.buffer;
  }
  return {transferred_[ref.buffer], ref.meta};
}

}  // namespace revenant::plan
