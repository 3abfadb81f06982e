#pragma once

#include <cstdint>

namespace revenant {

// How a plan stores the float32 weights of recurrent layers and matrix products.
// kInt8 has one scale per output channel, and rounds each input row to 16 bits.
enum class WeightPrecision : uint8_t { kFloat32, kBFloat16, kInt8 };

}  // namespace revenant
