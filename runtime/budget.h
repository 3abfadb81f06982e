#pragma once

#include <cstdint>

namespace revenant {

// What one call may use. Past either bound it fails with kLimit.
struct Budget {
  // For the intermediate results that are alive at once.
  int64_t memory_bytes = int64_t{16} << 30;
  // Over all loops that a condition or a trip count ends.
  int64_t loop_iterations = 1'000'000;
};

}  // namespace revenant
