#pragma once

namespace revenant::bench {

// The float32 operations per second that one thread reaches with nothing but multiply-adds, on the
// Highway target in use. It is the best of many short tries.
double measure_fma_peak();

// That target's name.
const char* simd_target();

}  // namespace revenant::bench
