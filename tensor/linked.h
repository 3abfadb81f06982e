// For the functions that run an op at once. Internal.
#pragma once

#include "revenant/cpu/linking.h"

namespace revenant {

// Gives the op back, and links the CPU's kernels that it may need into the caller's program.
// Elementwise ops, and those that only view or move elements, do without this.
template <OpStruct Struct>
Struct linked(Struct op) {
  if constexpr (std::is_same_v<Struct, ops::Recurrent>) {
    cpu::link_all_recurrent();
  } else if constexpr (requires { cpu::prepare(op, KernelRequest()); } &&
                       !std::is_same_v<Struct, ops::QuantizedMatMul>) {
    cpu::link_kernels<Struct>();
  } else {
    cpu::link_all_kernels();  // It runs, or may run, as other ops.
  }
  return op;
}

}  // namespace revenant
