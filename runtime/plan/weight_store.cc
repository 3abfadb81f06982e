#include "revenant/runtime/plan/weight_store.h"

#include <bit>

namespace revenant::plan {
namespace {

bool is_same(const Derivation& a, const Derivation& b) {
  return a.method == b.method && a.options == b.options &&
         (a.op && b.op ? a.op->same_as(*b.op) : !a.op && !b.op);
}

uint64_t mixed(uint64_t hash, uint64_t number) { return (hash ^ number) * 0x100000001b3; }

}  // namespace

std::shared_ptr<const Derived> WeightStore::find_or_make(
    Entry wanted, absl::FunctionRef<std::shared_ptr<const Derived>()> make) {
  uint64_t hash = wanted.how.op ? wanted.how.op->hash() : 0;
  for (const int64_t option : wanted.how.options) hash = mixed(hash, option);
  for (const SamenessKey& source : wanted.sources)
    hash = mixed(mixed(hash, source.storage_id), source.offset);
  for (auto [found, end] = entries_.equal_range(hash); found != end; ++found) {
    const Entry& entry = found->second;
    if (entry.sources != wanted.sources || !is_same(entry.how, wanted.how)) continue;
    if (std::shared_ptr<const Derived> made = entry.made.lock()) return made;
  }
  std::shared_ptr<const Derived> made = make();
  if (std::has_single_bit(entries_.size()))
    std::erase_if(entries_, [](const auto& entry) { return entry.second.made.expired(); });
  wanted.made = made;
  entries_.emplace(hash, std::move(wanted));
  return made;
}

std::shared_ptr<const Derived> WeightStore::packed(const Derivation& how,
                                                   std::span<const View> constants, Packer pack) {
  std::vector<SamenessKey> sources(constants.size());
  for (size_t i = 0; i < sources.size(); ++i) {
    const View& view = constants[i];
    sources[i] = {view.storage_id, view.dtype, view.offset,
                  Ints(view.sizes.begin(), view.sizes.end()),
                  Ints(view.strides.begin(), view.strides.end())};
  }
  return find_or_make({how, std::move(sources)}, [&] { return pages_->pack(constants, pack); });
}

std::shared_ptr<const DerivedValue<Tensors>> WeightStore::computed(
    const Derivation& how, const Tensors& sources, absl::FunctionRef<Tensors()> make) {
  std::vector<SamenessKey> keys(sources.size());
  for (size_t i = 0; i < keys.size(); ++i) keys[i] = sameness_key(sources[i]);
  return std::static_pointer_cast<const DerivedValue<Tensors>>(find_or_make(
      {how, std::move(keys)}, [&] { return std::make_shared<DerivedValue<Tensors>>(make()); }));
}

}  // namespace revenant::plan
