#pragma once

#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tests/cuda/on_device.h"

namespace revenant::cuda {

// The sizes and options of a recurrent op's operands.
struct Problem {
  int64_t steps = 5;
  Ints lengths = {5, 0, 2};
  int64_t hidden = 4;
  int64_t projection = 0;
  bool peepholes = false;
  bool state_bias = true;
  DType dtype = kFloat32;
};

// Random ones, on the CPU.
Tensors operands_of(const ops::Recurrent& op, const Problem& problem);

// Compares the persistent kernel with the CPU's. Fails if it is not the one that runs.
void expect_persistent_as_on_cpu(const ops::Recurrent& op, const Tensors& operands);

}  // namespace revenant::cuda
