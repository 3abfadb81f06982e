// The bounds on what any file may ask for; docs/limits.md states them. Internal.
#pragma once

#include <cstdint>
#include <string_view>

#include "revenant/base/text.h"

namespace revenant {

struct Limit {
  uint64_t most;
  std::string_view what;

  // Throws kLimit if `amount` is past the limit.
  void check(uint64_t amount) const {
    if (amount > most) fail(ErrorKind::kLimit, "past the limit of ", most, " ", what);
  }
};

inline constexpr Limit kValueLimit{1 << 24, "values in a pickle or JSON text"};
inline constexpr Limit kNestingLimit{512, "levels of nesting"};

// What compression, ties and zero strides may make of `stored` bytes. Deflate stays under 1,032:1.
inline Limit expansion_limit(uint64_t stored) {
  constexpr uint64_t kAllowance = uint64_t{1} << 30;
  constexpr uint64_t kRatio = 1100;
  constexpr uint64_t kLargest = uint64_t{1} << 50;
  return {kAllowance + kRatio * (stored < kLargest ? stored : kLargest),
          "bytes that a file of this size may expand to"};
}

}  // namespace revenant
