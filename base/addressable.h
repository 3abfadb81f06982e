// Internal.
#pragma once

#include <cstddef>
#include <cstdint>

#include "revenant/base/text.h"

namespace revenant {

// A count of bytes that is to be allocated. Where addresses have 32 bits, a cast would lose the
// rest.
inline size_t addressable_bytes(int64_t bytes) {
  if constexpr (sizeof(size_t) < sizeof(int64_t)) {
    if (bytes > PTRDIFF_MAX)
      fail(ErrorKind::kLimit, "out of memory: cannot allocate ", bytes, " bytes");
  }
  return static_cast<size_t>(bytes);
}

}  // namespace revenant
