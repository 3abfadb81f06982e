// The bounds on what a file may ask for; docs/limits.md states them. Internal.
#pragma once

#include <cstdint>
#include <string_view>

#include "revenant/tensor/meta.h"
#include "revenant/tensor/text.h"

namespace revenant {

struct Limit {
  uint64_t most;
  std::string_view what;

  // Throws kLimit if `amount` is past the limit.
  void check(uint64_t amount) const {
    if (amount > most) fail(ErrorKind::kLimit, "past the limit of ", most, " ", what);
  }
};

inline constexpr Limit kHeaderLimit{100'000'000, "bytes in a safetensors header"};
inline constexpr Limit kNpyHeaderLimit{1 << 16, "bytes in a .npy header"};
inline constexpr Limit kJsonSizeLimit{1 << 28, "bytes in a JSON file"};
inline constexpr Limit kPickleSizeLimit{
    1 << 30, "bytes in a zipped pickle, or in the strings of any pickle"};
inline constexpr Limit kValueLimit{1 << 24, "values in a pickle or JSON text"};
inline constexpr Limit kNestingLimit{512, "levels of nesting"};
inline constexpr Limit kRankLimit{kMaxRank, "axes in a tensor"};
inline constexpr Limit kTensorLimit{500'000, "tensors in a file"};
inline constexpr Limit kNameLimit{1 << 12, "bytes in a tensor's name"};
inline constexpr Limit kAllNamesLimit{100'000'000, "bytes in all names together"};

// What compression, ties and zero strides may make of `stored` bytes. Deflate stays under 1,032:1.
inline Limit expansion_limit(uint64_t stored) {
  constexpr uint64_t kAllowance = uint64_t{1} << 30;
  constexpr uint64_t kRatio = 1100;
  constexpr uint64_t kLargest = uint64_t{1} << 50;
  return {kAllowance + kRatio * (stored < kLargest ? stored : kLargest),
          "bytes that a file of this size may expand to"};
}

}  // namespace revenant
