#include "revenant/runtime/plan/routine.h"

#include <algorithm>
#include <map>

#include "revenant/base/addressable.h"
#include "revenant/base/text.h"
#include "revenant/base/thread_pool.h"
#include "revenant/runtime/plan/lengths.h"
#include "revenant/runtime/plan/usage.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/registry.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::plan {
namespace {

constexpr int64_t kAlignment = 64;

int64_t at_longest(const Dim& dim) {
  return dim.is_symbolic() ? symbolic::example_of(dim).value() : dim.value();
}

size_t aligned(const Dim& bytes) {
  return addressable_bytes(((bytes + (kAlignment - 1)) / kAlignment * kAlignment).value());
}

// Hands out the lowest gap that fits, so that a step keeps to little, and therefore warm, memory.
class Allocator {
 public:
  size_t take(size_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const auto& entry) {
      return entry.second >= bytes || entry.first + entry.second == end_;
    });
    const size_t start = gap == gaps_.end() ? end_ : gap->first;
    if (gap != gaps_.end()) {
      if (gap->second > bytes) gaps_[start + bytes] = gap->second - bytes;
      gaps_.erase(gap);
    }
    end_ = std::max(end_, aligned(Dim(start) + bytes));
    return start;
  }

  void release(size_t start, size_t bytes) {
    if (const auto next = gaps_.find(start + bytes); next != gaps_.end()) {
      bytes += next->second;
      gaps_.erase(next);
    }
    const auto after = gaps_.lower_bound(start);
    if (after != gaps_.begin() && std::prev(after)->first + std::prev(after)->second == start) {
      std::prev(after)->second += bytes;
    } else {
      gaps_[start] = bytes;
    }
  }

  size_t size() const { return end_; }

 private:
  std::map<size_t, size_t> gaps_;
  size_t end_ = 0;
};

std::string label_of(const Call& call) {
  if (call.kind == CallKind::kCopy) return "copy";
  if (call.kind == CallKind::kTransfer) return "transfer";
  return text(call.op.label(), call.fused);
}

// What a call's label says of its weights, once smaller ones are asked for.
std::string_view precision_mark(const Kernel& kernel, WeightPrecision wanted) {
  const auto* weighted = dynamic_cast<const WeightKernel*>(&kernel);
  if (weighted == nullptr || wanted == WeightPrecision::kFloat32) return "";
  if (weighted->precision() == WeightPrecision::kFloat32) return " [float32]";
  return weighted->precision() == WeightPrecision::kInt8 ? " [int8]" : " [bfloat16]";
}

class Assembler {
 public:
  explicit Assembler(Draft& draft)
      : draft_(draft),
        lengths_(symbolic::GuardScope::current()->guards()),
        positions_(draft.buffers.size()) {}

  std::shared_ptr<const Routine> run() {
    routine_->device = draft_.context.graph.device;
    for (const Buffer& buffer : draft_.buffers) {
      if (buffer.kind == Buffer::Kind::kInput || buffer.kind == Buffer::Kind::kOutput)
        ++routine_->slot_count;
    }
    lay_out_arena();
    check_budget();
    for (const Call& call : draft_.calls) add_step(call);
    routine_->arena_bytes += routine_->scratch_bytes;
    check_budget();
    routine_->kept_alive = std::move(draft_.kept_alive);
    return routine_;
  }

 private:
  void check_budget() {
    Dim bytes = routine_->total_bytes();
    for (const Buffer& buffer : draft_.buffers)
      bytes += buffer.kind == Buffer::Kind::kOutput ? lengths_.peak(buffer.nbytes).value : 0;
    const int64_t budget = draft_.context.options.memory_bytes;
    if (bytes > budget)
      fail(ErrorKind::kLimit, "these sizes need ", bytes, " bytes, but the memory budget is ",
           budget);
  }

  void lay_out_arena() {
    const Usage usage(draft_);
    std::vector<std::vector<size_t>> born(draft_.calls.size());
    std::vector<std::vector<size_t>> ended(draft_.calls.size());
    for (size_t buffer = 0; buffer < draft_.buffers.size(); ++buffer) {
      if (draft_.buffers[buffer].kind != Buffer::Kind::kArena || usage.users(buffer).empty())
        continue;
      born[usage.users(buffer).front()].push_back(buffer);
      ended[usage.users(buffer).back()].push_back(buffer);
    }
    Allocator device;
    Allocator host;
    const auto allocator = [&](size_t buffer) -> Allocator& {
      return draft_.buffers[buffer].on_host ? host : device;
    };
    const auto bytes = [&](size_t buffer) {
      return aligned(max(lengths_.peak(draft_.buffers[buffer].nbytes).value, 1));
    };
    for (size_t i = 0; i < draft_.calls.size(); ++i) {
      for (const size_t buffer : born[i])
        positions_[buffer] = allocator(buffer).take(bytes(buffer));
      // The device may read a buffer on the host at any time until the step ends.
      for (const size_t buffer : ended[i]) {
        if (!draft_.buffers[buffer].on_host) device.release(positions_[buffer], bytes(buffer));
      }
    }
    routine_->arena_bytes = device.size();
    routine_->host_arena_bytes = host.size();
  }

  // A kernel is prepared for its largest sizes. This finds the length that gives them: nothing for
  // the longest, unless another makes one size larger and none smaller.
  std::optional<symbolic::Bindings> length_to_prepare(const Call& call) {
    Shape sizes;
    for (const Refs* refs : {&call.operands, &call.results}) {
      for (const Ref& ref : *refs)
        std::ranges::copy_if(ref.meta.sizes, std::back_inserter(sizes), &Dim::is_symbolic);
    }
    for (const Dim& size : sizes) {
      std::optional<symbolic::Bindings> where = lengths_.peak(size).where;
      if (where && std::ranges::all_of(sizes, [&](const Dim& other) {
            return value_at(other, *where) >= at_longest(other);
          })) {
        return where;
      }
    }
    return std::nullopt;
  }

  int64_t as_prepared(const Dim& dim) const {
    return prepared_length_ ? value_at(dim, *prepared_length_) : at_longest(dim);
  }

  void add_number(const Dim& dim) {
    if (dim.is_symbolic()) {
      const auto [found, is_new] =
          formula_indices_.try_emplace(to_string(dim), routine_->formulas.size());
      if (is_new) routine_->formulas.push_back({dim, {}, {}});
      auto& [expression, entries, steps] = routine_->formulas[found->second];
      entries.push_back(routine_->numbers.size());
      if (steps.empty() || steps.back() != routine_->steps.size())
        steps.push_back(routine_->steps.size());
    }
    routine_->numbers.push_back(as_prepared(dim));
  }

  void add_place(const Ref& ref) {
    Place& place = routine_->places.emplace_back();
    if (!ref.present()) return;
    const Buffer& buffer = draft_.buffers[ref.buffer];
    place = {Place::Base::kSlot,       ref.meta.dtype,        nullptr,       buffer.slot,
             routine_->numbers.size(), ref.meta.sizes.size(), buffer.on_host};
    if (buffer.on_host && buffer.kind != Buffer::Kind::kArena &&
        buffer.kind != Buffer::Kind::kConstant)
      routine_->is_replayable = false;
    if (buffer.kind == Buffer::Kind::kArena) {
      place.base = buffer.on_host ? Place::Base::kHostArena : Place::Base::kArena;
      place.position = positions_[ref.buffer];
    } else if (buffer.kind == Buffer::Kind::kConstant) {
      place.base = Place::Base::kConstant;
      place.constant = WeightPages::address_of(buffer.constant);
    }
    add_number(ref.meta.offset);
    for (const Dim& size : ref.meta.sizes) {
      // Lengths that would pass what is prepared are left to another plan.
      if (lengths_.peak(size).value > as_prepared(size))
        symbolic::require_at_least(as_prepared(size), size);
      add_number(size);
    }
    for (const Dim& stride : ref.meta.strides) add_number(stride);
  }

  // A constant that will only be packed is left as it is, which may be packed already.
  View view_of(const Ref& ref, const Place& place, bool is_only_packed) const {
    if (!ref.present()) return {};
    const std::span<const int64_t> numbers = std::span(routine_->numbers).subspan(place.numbers);
    View view{nullptr,
              numbers.subspan(1, place.rank),
              numbers.subspan(1 + place.rank, place.rank),
              place.dtype,
              true,
              0,
              numbers[0]};
    if (const Tensor constant = draft_.constant(ref); constant.defined()) {
      view.data = is_only_packed ? place.constant + view.offset * element_size(view.dtype)
                                 : data_of(constant);
      view.storage_id = constant.storage().id();
    }
    return view;
  }

  std::unique_ptr<Kernel> prepare(const Call& call, const Step& step) const {
    const Device device = draft_.buffers[call.results[0].buffer].on_host ? kCpu : routine_->device;
    const KernelSet& kernels = kernels_for(device);
    const bool only_packs = kernels.prepares_by_packing(call.op);
    std::vector<View> views;
    bool is_resizable = false;
    for (const Refs* refs : {&call.operands, &call.results}) {
      for (const Ref& ref : *refs) {
        views.push_back(
            view_of(ref, routine_->places[step.first_place + views.size()], only_packs));
        is_resizable = is_resizable || ref.meta.is_symbolic();
      }
    }
    Context& context = draft_.context;
    const std::span<const View> all = views;
    return kernels.prepare(
        call.op, {.operands = all.first(step.operand_count),
                  .results = all.subspan(step.operand_count),
                  .device = device,
                  .resizable = is_resizable,
                  .activation = call.activation,
                  .precision = context.options.precision,
                  .threads = context.options.pool != nullptr ? context.options.pool->size() : 1,
                  .pack_cache = &context.weights,
                  .cuda = context.options.cuda});
  }

  // Steps read a constant by its address. Asking for its data keeps it from being discarded.
  void keep_in_memory(const Ref& ref) {
    const Storage& storage = routine_->constants.emplace_back(draft_.buffers[ref.buffer].constant);
    const Tensor part = draft_.constant(ref);
    part.defined() ? data_of(part) : data_of(storage);
  }

  bool waits_or_decides(const Call& call) const {
    if (call.kind == CallKind::kTransfer) return draft_.buffers[call.results[0].buffer].on_host;
    return !call.bodies.empty() &&
           (call.op.as<graph::Scan>() == nullptr || !call.bodies[0]->is_replayable);
  }

  void add_step(const Call& call) {
    if (std::ranges::all_of(call.results, [&](const Ref& ref) {
          return lengths_.peak(ref.meta.numel()).value == 0;
        }))
      return;
    prepared_length_ = length_to_prepare(call);
    Step step;
    step.kind = call.kind;
    step.first_place = routine_->places.size();
    step.operand_count = call.operands.size();
    step.result_count = call.results.size();
    step.bodies = call.bodies;
    step.label = label_of(call);
    if (call.kind == CallKind::kCopy) step.purpose = call.purpose;
    step.node = call.node;
    if (call.node != nullptr) step.origin = printable(call.node->origin);
    routine_->is_replayable &= !waits_or_decides(call);
    if (call.kind == CallKind::kKernel) step.op = call.op;
    for (const Ref& ref : call.operands) add_place(ref);
    for (const Ref& ref : call.results) add_place(ref);
    step.values = routine_->numbers.size();
    if (call.kind == CallKind::kFill)
      std::ranges::for_each(call.results[0].meta.values.value(),
                            [&](const Dim& value) { add_number(value); });
    if (call.kind == CallKind::kKernel || call.kind == CallKind::kCopy) {
      try {
        step.kernel = prepare(call, step);
      } catch (const Error& error) {
        rethrow_in(step.origin.empty() ? step.label : step.origin, error);
      }
      step.label += precision_mark(*step.kernel, draft_.context.options.precision);
      routine_->scratch_bytes =
          std::max(routine_->scratch_bytes, aligned(step.kernel->scratch_bytes()));
    }
    for (size_t i = 0; i < call.operands.size(); ++i) {
      if (routine_->places[step.first_place + i].base != Place::Base::kConstant) continue;
      if (!step.kernel || step.kernel->reads_operand(i)) keep_in_memory(call.operands[i]);
    }
    routine_->steps.push_back(std::move(step));
  }

  Draft& draft_;
  Lengths lengths_;
  std::optional<symbolic::Bindings> prepared_length_;  // Of the call that is being added.
  std::shared_ptr<Routine> routine_ = std::make_shared<Routine>();
  std::vector<size_t> positions_;
  std::map<std::string, size_t> formula_indices_;
};

}  // namespace

int64_t flops_of(const Step& step, const KernelCall& call) {
  if (!step.op) return 0;
  const auto dense = [](const View& view) {
    return TensorMeta::dense(view.dtype, Shape(view.sizes.begin(), view.sizes.end()));
  };
  Metas operands(call.operands.size());
  std::vector<const TensorMeta*> present(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (call.operands[i].present) present[i] = &(operands[i] = dense(call.operands[i]));
  }
  Metas results;
  std::ranges::transform(call.results, std::back_inserter(results), dense);
  return static_cast<int64_t>(std::min(step.op->flops(present, results), 0x1p62));
}

int64_t Routine::total_bytes() const {
  Dim bytes = Dim(arena_bytes) + host_arena_bytes;
  for (const Step& step : steps) {
    for (const auto& body : step.bodies) bytes += body->total_bytes();
  }
  return bytes.value();
}

std::shared_ptr<const Routine> assemble(Draft draft) { return Assembler(draft).run(); }

}  // namespace revenant::plan
