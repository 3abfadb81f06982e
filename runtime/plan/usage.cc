#include "revenant/runtime/plan/usage.h"

#include <algorithm>

namespace revenant::plan {
namespace {

bool mentions(const Refs& refs, size_t buffer) {
  return std::ranges::find(refs, buffer, &Ref::buffer) != refs.end();
}

}  // namespace

Usage::Usage(const Draft& draft) : draft_(draft), users_(draft.buffers.size()) {
  for (size_t i = 0; i < draft.calls.size(); ++i) {
    for (const Ref& ref : draft.calls[i].operands) note(i, ref.buffer);
    for (const Ref& ref : draft.calls[i].results) note(i, ref.buffer);
  }
}

void Usage::note(size_t call, size_t buffer) {
  if (buffer == Ref::kAbsent) return;
  if (buffer >= users_.size()) users_.resize(buffer + 1);
  const Buffer::Kind kind = draft_.buffers[buffer].kind;
  if (kind == Buffer::Kind::kConstant || kind == Buffer::Kind::kInput) return;
  std::vector<size_t>& users = users_[buffer];
  const auto place = std::ranges::lower_bound(users, call);
  if (place == users.end() || *place != call) users.insert(place, call);
}

std::optional<size_t> Usage::first_reader(size_t buffer,
                                          absl::FunctionRef<bool(size_t call)> ignored) const {
  for (const size_t user : users(buffer)) {
    const Call& call = draft_.calls[user];
    if (!call.is_dead && mentions(call.operands, buffer) && !ignored(user)) return user;
  }
  return std::nullopt;
}

std::optional<size_t> Usage::sole_reader(size_t buffer) const {
  const std::optional<size_t> first = first_reader(buffer, [](size_t /*call*/) { return false; });
  return first_reader(buffer, [&](size_t call) { return call == first; }) ? std::nullopt : first;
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
