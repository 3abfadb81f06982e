#pragma once

#include <cstdint>

namespace revenant {

// How a plan stores the float32 weights of recurrent layers and matrix products.
// Arithmetic stays in float32. kInt8 has one scale per output channel.
enum class WeightPrecision : uint8_t { kFloat32, kBFloat16, kInt8 };

}  // namespace revenant
