#pragma once

#include <cstdint>
#include <span>

namespace revenant::cpu {

enum class VectorFunction : uint8_t { kExp, kTanh, kSigmoid, kGateSigmoid, kRelu };

// Applies a function of math-inl.h in place, on the current target.
void apply_in_place(VectorFunction function, std::span<float> values);

}  // namespace revenant::cpu
