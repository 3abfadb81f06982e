// Groups elementwise calls of one shape, so that their intermediates stay in cache or registers.
#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/plan/passes/passes.h"
#include "revenant/runtime/plan/usage.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::plan {
namespace {

using ops::Fused;

bool is_fusable(const Call& call) {
  return (call.as<ops::Unary>() != nullptr || call.as<ops::Binary>() != nullptr) &&
         call.results[0].meta.dtype == kFloat32;
}

// `meta` broadcast to `sizes`, without the axes of size 1.
TensorMeta squeezed(const TensorMeta& meta, const Shape& sizes) {
  TensorMeta result = broadcast_to(meta, sizes);
  for (size_t axis = sizes.size(); axis-- > 0;) {
    if (!sizes[axis].same_as(1)) continue;
    result.sizes.erase(result.sizes.begin() + static_cast<int64_t>(axis));
    result.strides.erase(result.strides.begin() + static_cast<int64_t>(axis));
  }
  return result;
}

Ref squeezed(const Call& call, const Ref& ref) {
  return {ref.buffer, squeezed(ref.meta, call.results[0].meta.sizes)};
}

class Grouper {
 public:
  explicit Grouper(Draft& draft)
      : draft_(draft), usage_(draft), group_of_(draft.calls.size()), members_(draft.calls.size()) {}

  void run() {
    for (size_t i = 0; i < draft_.calls.size(); ++i) {
      if (!is_fusable(draft_.calls[i])) continue;
      group_of_[i] = i;
      members_[i] = {i};
      for (const Ref& operand : draft_.calls[i].operands) {
        const std::optional<size_t> producer = usage_.producer(operand);
        if (producer && is_fusable(draft_.calls[*producer]) && group_of_[*producer] != i)
          try_join(group_of_[*producer], i);
      }
    }
    std::vector<std::pair<size_t, Call>> fused;
    for (size_t i = 0; i < members_.size(); ++i) {
      if (members_[i].size() > 1) fused.emplace_back(i, build(members_[i]).value());
    }
    for (auto& [last, call] : fused) {
      for (const size_t member : members_[last]) draft_.calls[member].is_dead = true;
      draft_.calls[last] = std::move(call);
    }
    draft_.drop_dead_calls();
  }

 private:
  using Members = std::vector<size_t>;  // Calls, in order.

  // A group runs where its last member did, so nothing else may need it before then.
  void try_join(size_t group, size_t last) {
    Members joined;
    std::ranges::merge(members_[group], members_[last], std::back_inserter(joined));
    for (const size_t member : joined) {
      if (first_reader_outside(joined, member).value_or(last) < last) return;
    }
    if (!build(joined)) return;
    for (const size_t member : joined) group_of_[member] = last;
    members_[group].clear();
    members_[last] = std::move(joined);
  }

  std::optional<size_t> first_reader_outside(const Members& members, size_t member) const {
    return usage_.first_reader(draft_.calls[member].results[0].buffer, [&](size_t call) {
      return std::ranges::binary_search(members, call);
    });
  }

  // One call for all the members, or nothing if they do not fit in one.
  std::optional<Call> build(const Members& members) const {
    const Call& last = draft_.calls[members.back()];
    Refs made;
    for (const size_t member : members)
      made.push_back(squeezed(draft_.calls[member], draft_.calls[member].results[0]));
    Call call{CallKind::kKernel, Fused{}, {}, {}, last.node};
    // Until the operands are counted, steps are numbered from kMaxOperands.
    const auto number = [&](const Ref& ref) -> std::optional<size_t> {
      const auto step = std::ranges::find(made, ref.buffer, &Ref::buffer);
      if (step != made.end())
        return step->same_as(ref)
                   ? std::optional(Fused::kMaxOperands + static_cast<size_t>(step - made.begin()))
                   : std::nullopt;
      const auto known =
          std::ranges::find_if(call.operands, [&](const Ref& other) { return other.same_as(ref); });
      const auto index = static_cast<size_t>(known - call.operands.begin());
      if (known == call.operands.end()) call.operands.push_back(ref);
      return index < Fused::kMaxOperands ? std::optional(index) : std::nullopt;
    };
    Fused op;
    for (size_t i = 0; i < members.size(); ++i) {
      const Call& member = draft_.calls[members[i]];
      const std::optional<size_t> a = number(squeezed(member, member.operands.front()));
      const std::optional<size_t> b = number(squeezed(member, member.operands.back()));
      if (!a || !b || !same_shape(made[i].meta.sizes, made[0].meta.sizes)) return std::nullopt;
      op.steps.push_back({member.op, *a, *b});
      call.fused += text(i == 0 ? ' ' : '+', member.op.label());
      if (!first_reader_outside(members, members[i])) continue;
      op.results.push_back(Fused::kMaxOperands + i);
      call.results.push_back(made[i]);
    }
    if (op.steps.size() > Fused::kMaxSteps || op.results.size() > Fused::kMaxResults)
      return std::nullopt;
    const auto renumber = [&](size_t& value) {
      value -= value >= Fused::kMaxOperands ? Fused::kMaxOperands - call.operands.size() : 0;
    };
    for (Fused::Step& step : op.steps) {
      renumber(step.a);
      renumber(step.b);
    }
    std::ranges::for_each(op.results, renumber);
    call.op = op;
    return call;
  }

  Draft& draft_;
  Usage usage_;
  std::vector<size_t> group_of_;  // A group goes by its last member.
  std::vector<Members> members_;
};

}  // namespace

void fuse_elementwise(Draft& draft) { Grouper(draft).run(); }

}  // namespace revenant::plan
