// All that the plans of one model make from its weights: packs, and constants computed from them.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <vector>

#include "revenant/runtime/plan/weight_pages.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/state_match.h"

namespace revenant::plan {

// Makes each thing once, and finds it again for as long as a plan holds it or it stands in for a
// weight. One thread may use it at a time.
class WeightStore final : public PackCache {
 public:
  std::shared_ptr<const Derived> packed(const Derivation& how, std::span<const View> constants,
                                        Packer pack) override;
  // What `make` gave earlier for the same derivation and sources, or what it gives now.
  std::shared_ptr<const DerivedValue<Tensors>> computed(const Derivation& how,
                                                        const Tensors& sources,
                                                        absl::FunctionRef<Tensors()> make);

  const std::shared_ptr<WeightPages>& pages() const { return pages_; }

 private:
  struct Entry {
    Derivation how;
    std::vector<SamenessKey> sources;
    std::weak_ptr<const Derived> made = {};
  };

  std::shared_ptr<const Derived> find_or_make(
      Entry wanted, absl::FunctionRef<std::shared_ptr<const Derived>()> make);

  std::shared_ptr<WeightPages> pages_ = std::make_shared<WeightPages>();
  std::multimap<uint64_t, Entry> entries_;  // By a hash of `how` and `sources`.
};

}  // namespace revenant::plan
