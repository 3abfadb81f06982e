// Keeps a model's weights out of memory for as long as a pack can give them back.
#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant::plan {

// A weight's storage keeps its address throughout, and only its pages come and go. Whatever reads a
// weight through data_of() has it unpacked first, and from then on it stays. So no reader needs to
// know of this class. Any threads may share it.
class WeightPages final : public Pager, public std::enable_shared_from_this<WeightPages> {
 public:
  // Lets packs stand in for parts of `storage`. Nothing may write to it, or hold a pointer into it.
  void manage(const Storage& storage);

  // Runs `packer`, and discards each constant that it is done reading, unless that must stay.
  std::shared_ptr<const Derived> pack(std::span<const View> constants, Packer packer);

  // Copies a contiguous weight to `out`, and leaves it as it was, packed or not.
  void copy(const Tensor& weight, std::byte* out);

  std::byte* page_in(std::byte* data, int64_t begin, int64_t end) override;

  // Where a storage's bytes lie when they are in memory. It does not bring them there.
  static std::byte* address_of(const Storage& storage);

 private:
  struct Range {
    std::byte* begin = nullptr;
    std::byte* end = nullptr;

    bool overlaps(const Range& other) const;
    bool contains(const Range& other) const;
  };

  // A constant that only its pack holds.
  struct Discarded {
    Range range;
    std::shared_ptr<const Derived> pack;
    size_t index = 0;  // Among the pack's constants.
  };

  static Range range_of(const View& constant);
  bool may_discard(std::span<const View> constants, size_t index) const;
  void restore(const Range& range);

  std::mutex mutex_;
  std::set<uint64_t> storage_ids_;
  std::vector<Range> kept_;           // What has been read in place, in order of `begin`.
  std::vector<Discarded> discarded_;  // These overlap neither each other nor `kept_`.
};

}  // namespace revenant::plan
