// Giving a module's tensors new values or new storage, without breaking handles or ties.
#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/nn/module_access.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/literal.h"
#include "revenant/tensor/state_match.h"

namespace revenant::nn {
namespace {

// Tensors of one dtype that lie together in one storage, between two element offsets.
struct Cluster {
  std::vector<size_t> members;
  int64_t begin = 0;
  int64_t end = 0;
};

// Groups the tensors that are less than `gap_bytes` apart; with 0, those that overlap.
std::vector<Cluster> clusters_of(const Tensors& tensors, int64_t gap_bytes) {
  std::vector<std::tuple<uint64_t, DType, int64_t, int64_t, size_t>> ranges;
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!tensors[i].defined()) continue;
    const ByteRange range = byte_range(meta_of(tensors[i]));
    ranges.emplace_back(tensors[i].storage().id(), tensors[i].dtype(), range.begin.value(),
                        range.end.value(), i);
  }
  std::ranges::sort(ranges);
  std::vector<Cluster> clusters;
  for (const auto& [storage, dtype, begin, end, index] : ranges) {
    const auto width = static_cast<int64_t>(element_size(dtype));
    const Tensor* last = clusters.empty() ? nullptr : &tensors[clusters.back().members[0]];
    if (last == nullptr || last->storage().id() != storage || last->dtype() != dtype ||
        begin >= clusters.back().end * width + gap_bytes) {
      clusters.push_back({{}, begin / width, end / width});
    }
    clusters.back().members.push_back(index);
    clusters.back().end = std::max(clusters.back().end, end / width);
  }
  return clusters;
}

Tensor span_of(const Cluster& cluster, const Tensors& tensors) {
  const Tensor& first = tensors[cluster.members[0]];
  return {first.storage(), first.dtype(), {cluster.end - cluster.begin}, {}, cluster.begin};
}

// `member` as it would lie in `span`, a copy of its cluster.
Tensor relocated(const Tensor& member, const Cluster& cluster, const Tensor& span) {
  return {span.storage(), span.dtype(), member.sizes(), member.strides(),
          member.storage_offset() - cluster.begin + span.storage_offset()};
}

Tensors tensors_of(const Module& module) {
  Tensors tensors;
  for (const Slot& slot : ModuleAccess::slots(module)) tensors.push_back(*slot.tensor);
  return tensors;
}

// Changes that cannot fail, gathered first so that an error leaves the module as it was.
struct Changes {
  std::vector<std::pair<Tensor, Tensor>> repointed;
  std::vector<std::pair<Tensor, Tensor>> overwritten;

  void commit() const {
    for (const auto& [target, value] : overwritten) target.copy_(value);
    for (const auto& [target, value] : repointed) target.set_data(value);
  }
};

template <typename Convert>
void convert_all(const Module& module, const Convert& convert) {
  constexpr int64_t kAlignmentGap = 64;  // Flat weights stay on one storage.
  if (is_tracing())
    fail(ErrorKind::kUnsupported, "to: a module cannot be moved or converted while it is traced");
  const Tensors tensors = tensors_of(module);
  Changes changes;
  for (const Cluster& cluster : clusters_of(tensors, kAlignmentGap)) {
    const Tensor span = span_of(cluster, tensors);
    const Tensor converted = convert(span);
    if (converted.is_alias_of(span)) continue;
    for (const size_t i : cluster.members)
      changes.repointed.emplace_back(tensors[i], relocated(tensors[i], cluster, converted));
  }
  changes.commit();
}

Device real_device(const Tensor& tensor) {
  return tensor.device() == kMeta ? kCpu : tensor.device();
}

class Loader {
 public:
  Loader(const NamedTensors& expected, Tensors values)
      : expected_(expected), values_(std::move(values)) {
    for (const auto& [name, tensor] : expected) {
      targets_.push_back(tensor);
      own_storages_.insert(tensor.storage().id());
    }
  }

  Changes plan() {
    for (size_t i = 0; i < values_.size(); ++i) {
      if (!values_[i].defined() || !values_[i].is_fake()) continue;
      if (!targets_[i].is_fake())
        fail(ErrorKind::kFake, quote(expected_[i].first),
             " is real, so it cannot be loaded from a fake tensor");
      values_[i] = {};
    }
    // Values that overlap must not tie parameters that were apart.
    std::vector<bool> is_shared(values_.size());
    for (const Cluster& cluster : clusters_of(values_, 0)) {
      for (const size_t i : cluster.members)
        is_shared[i] = !targets_[i].is_same(targets_[cluster.members[0]]);
    }
    for (const Cluster& cluster : clusters_of(targets_, 0)) {
      const size_t first = cluster.members[0];
      if (std::ranges::all_of(cluster.members,
                              [&](size_t i) { return targets_[i].is_same(targets_[first]); })) {
        if (values_[first].defined()) load_one(cluster, is_shared[first]);
      } else if (std::ranges::any_of(cluster.members,
                                     [&](size_t i) { return values_[i].defined(); })) {
        load_overlapping(cluster);
      }
    }
    return std::move(changes_);
  }

 private:
  void load_one(const Cluster& cluster, bool is_shared) {
    const Tensor& target = targets_[cluster.members[0]];
    Tensor value = values_[cluster.members[0]];
    if (value.is_same(target)) return;
    if (own_storages_.contains(value.storage().id()) || (is_shared && target.is_fake()))
      value = value.clone();
    if (!target.is_fake()) {
      changes_.overwritten.emplace_back(target, value);
      return;
    }
    value = value.to(target.dtype()).to(real_device(target)).contiguous();
    for (const size_t i : cluster.members) changes_.repointed.emplace_back(targets_[i], value);
  }

  // Different views of the same bytes: the values must agree wherever they meet.
  void load_overlapping(const Cluster& cluster) {
    const Tensor span = span_of(cluster, targets_);
    const Tensor staged =
        span.is_fake() ? zeros(span.sizes(), span.dtype(), real_device(span)) : span.clone();
    for (const size_t i : cluster.members) {
      if (values_[i].defined()) {
        relocated(targets_[i], cluster, staged).copy_(values_[i]);
      } else if (span.is_fake()) {
        refuse(quote(expected_[i].first),
               " is missing, but shares memory with a tensor that is being loaded");
      }
    }
    for (const size_t i : cluster.members) {
      const Tensor view = relocated(targets_[i], cluster, staged);
      if (values_[i].defined() && max_abs_difference(view, values_[i].to(view.dtype())) != 0) {
        refuse(quote(expected_[i].first),
               " is tied to another tensor by shared memory, but they are given different values");
      }
      if (span.is_fake()) changes_.repointed.emplace_back(targets_[i], view);
    }
    if (!span.is_fake()) changes_.overwritten.emplace_back(span, staged);
  }

  const NamedTensors& expected_;
  Tensors values_;
  Tensors targets_;
  std::set<uint64_t> own_storages_;
  Changes changes_;
};

// No file has a buffer that is not persistent, so a fake one gets the value that the code gave it.
void materialize_transient_buffers(const Module& module, Changes& changes) {
  Tensors buffers;
  for (const Slot& slot : ModuleAccess::slots(module)) {
    if (slot.kind == SlotKind::kTransientBuffer && slot.tensor->defined() && slot.tensor->is_fake())
      buffers.push_back(*slot.tensor);
  }
  for (const Cluster& cluster : clusters_of(buffers, 0)) {
    const Tensor span = span_of(cluster, buffers);
    const Tensor values = literal_values(span);
    if (!values.defined()) continue;
    const Tensor real = values.clone().to(real_device(span));
    for (const size_t i : cluster.members)
      changes.repointed.emplace_back(buffers[i], relocated(buffers[i], cluster, real));
  }
}

}  // namespace

LoadReport Module::load_state_dict(const NamedTensors& state, const LoadStateOptions& options) {
  if (is_tracing())
    fail(ErrorKind::kUnsupported, "load_state_dict: a module cannot be loaded while it is traced");
  NamedTensors given;
  for (const auto& [name, tensor] : state) {
    std::string renamed = options.rename ? options.rename(name) : name;
    if (!renamed.empty() || !options.rename) given.emplace_back(std::move(renamed), tensor);
  }
  const RealMode real;
  const NamedTensors expected = ModuleAccess::state_handles(*this);
  StateMatch match = match_state(expected, given, options.strict);
  Changes changes = Loader(expected, std::move(match.values)).plan();
  if (!changes.repointed.empty()) materialize_transient_buffers(*this, changes);
  changes.commit();
  for (const auto& [path, module] : named_modules()) module->on_storage_changed();
  return {std::move(match.missing), std::move(match.unexpected)};
}

Module& Module::to(Device device) {
  convert_all(*this, [&](const Tensor& span) { return span.to(device); });
  for (const auto& [path, module] : named_modules()) module->on_storage_changed();
  return *this;
}

Module& Module::to(DType dtype) {
  if (!is_floating_point(dtype))
    refuse("to: expected a floating dtype for a module, but got ", dtype);
  convert_all(*this, [&](const Tensor& span) {
    return is_floating_point(span.dtype()) ? span.to(dtype) : span;
  });
  for (const auto& [path, module] : named_modules()) module->on_storage_changed();
  return *this;
}

}  // namespace revenant::nn
