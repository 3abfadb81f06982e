// Looking for NaN and infinity in a state. Real-time on the CPU. Internal.
#pragma once

#include <cstddef>

#include "revenant/tensor/backend.h"
#include "revenant/tensor/dtype.h"

namespace revenant::runtime {

enum class MinusInfinity : uint8_t { kFails, kPasses };

bool all_finite(const std::byte* data, size_t count, DType dtype,
                MinusInfinity minus_infinity = MinusInfinity::kFails);

// The same in a device's memory.
bool all_finite_on(Backend& backend, Device device, const void* data, size_t count, DType dtype,
                   MinusInfinity minus_infinity = MinusInfinity::kFails);

}  // namespace revenant::runtime
