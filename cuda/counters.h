// How often the optional paths were taken. Each gives way to the usual one without a word, so only
// these tell a test or a benchmark which has run. Internal.
#pragma once

#include <atomic>
#include <cstdint>

namespace revenant::cuda {

inline std::atomic<int64_t> persistent_kernels_prepared{0};
inline std::atomic<int64_t> steps_captured{0};

}  // namespace revenant::cuda
