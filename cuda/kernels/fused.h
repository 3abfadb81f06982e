// A chain of float32 elementwise ops in one pass over memory.
#pragma once

#include "revenant/cuda/kernels/elementwise.h"

namespace revenant::cuda::kernels {

REVENANT_DEVICE void run(const Fused& op, int64_t item) {
  // Registers cannot be picked by a number, so each thread has a column of shared memory.
  float* column = shared_floats() + thread_index();
  const auto value = [&](int number) -> float& { return column[number * thread_count()]; };
  const Offsets<Fused::kMaxArrays> at = locate(op.walk, item);
  REVENANT_UNROLL
  for (int i = 0; i < Fused::kMaxOperands; ++i) {
    if (i < op.operand_count) value(i) = read<float>(op.arrays[i], at.in[i]);
  }
  for (int i = 0; i < op.step_count; ++i) {
    const Fused::Step& step = op.steps[i];
    value(op.operand_count + i) =
        step.is_binary ? arithmetic(step.binary, value(step.a), value(step.b), nullptr)
                       : unary(step.unary, value(step.a));
  }
  REVENANT_UNROLL
  for (int i = 0; i < Fused::kMaxResults; ++i) {
    const int array = Fused::kMaxOperands + i;
    if (i < op.result_count) write(op.arrays[array], at.in[array], value(op.results[i]));
  }
}

}  // namespace revenant::cuda::kernels
