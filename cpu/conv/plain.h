// Convolutions straight from their definitions, for float64 and for shapes that suit nothing else.
#pragma once

#include "revenant/cpu/conv/geometry.h"

namespace revenant::cpu {

// The bias may be null.
template <typename T>
struct ConvTensors {
  const T* x;
  const T* w;
  const T* bias;
  T* y;
};

template <typename T>
ConvTensors<T> tensors_of(const KernelCall& call) {
  return {call.operands[0].as<T>(), call.operands[1].as<T>(), call.operands[2].as<T>(),
          call.results[0].as<T>()};
}

// For float and double.
template <typename T>
void convolve_plainly(const ConvGeometry& geometry, bool transposed, FusedActivation activation,
                      const ConvTensors<T>& tensors);

}  // namespace revenant::cpu
