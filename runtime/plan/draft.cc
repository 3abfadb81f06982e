#include "revenant/runtime/plan/draft.h"

#include <algorithm>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/state_match.h"

namespace revenant::plan {
namespace {

bool mentions(const Refs& refs, size_t buffer) {
  return std::ranges::find(refs, buffer, &Ref::buffer) != refs.end();
}

}  // namespace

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

Tensors Draft::derived(const std::string& recipe, const Tensors& sources,
                       const std::function<Tensors()>& make) {
  std::string key = recipe;
  for (const Tensor& source : sources) key += '|' + (source.defined() ? sameness_key(source) : "");
  kept_alive.push_back(
      context.cache.get(key, {}, [&] { return std::make_shared<const Tensors>(make()); }));
  return *static_cast<const Tensors*>(kept_alive.back().get());
}

Call Draft::copy(Ref from, Ref to, const graph::Node* node) {
  const ops::Cast op{to.meta.dtype};
  from.meta.values.reset();
  to.meta.values.reset();
  return {CallKind::kCopy, op, {std::move(from)}, {std::move(to)}, node};
}

void Draft::drop_dead_calls() {
  std::erase_if(calls, [](const Call& call) { return call.is_dead; });
}

Usage::Usage(const Draft& draft) : draft_(draft), users_(draft.buffers.size()) {
  for (size_t i = 0; i < draft.calls.size(); ++i) {
    for (const Ref& ref : draft.calls[i].operands) note(i, ref.buffer);
    for (const Ref& ref : draft.calls[i].results) note(i, ref.buffer);
  }
}

void Usage::note(size_t call, size_t buffer) {
  if (buffer == Ref::kAbsent) return;
  if (buffer >= users_.size()) users_.resize(buffer + 1);
  std::vector<size_t>& users = users_[buffer];
  const auto place = std::ranges::lower_bound(users, call);
  if (place == users.end() || *place != call) users.insert(place, call);
}

std::vector<size_t> Usage::readers(size_t buffer) const {
  std::vector<size_t> found;
  for (const size_t user : users(buffer)) {
    const Call& call = draft_.calls[user];
    if (!call.is_dead && mentions(call.operands, buffer)) found.push_back(user);
  }
  return found;
}

std::optional<size_t> Usage::producer(const Ref& ref) const {
  if (!ref.present() || draft_.buffers[ref.buffer].kind != Buffer::Kind::kArena ||
      !ref.meta.is_contiguous() || !ref.meta.nbytes().same_as(draft_.buffers[ref.buffer].nbytes)) {
    return std::nullopt;
  }
  for (const size_t user : users(ref.buffer)) {
    const Call& call = draft_.calls[user];
    if (call.is_dead || !mentions(call.results, ref.buffer)) continue;
    return call.kind == CallKind::kKernel ? std::optional(user) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace revenant::plan
