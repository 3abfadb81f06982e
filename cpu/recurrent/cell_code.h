#pragma once

#include <array>
#include <cstdint>

#include "revenant/cpu/recurrent/gates.h"

namespace revenant::cpu {

// What one direction does with its products.
template <typename T>
struct CellCode {
  std::array<PhaseKernels<T>, 2> phases;
  CellOptions options;
  bool reverse = false;
};

// The tuned gates where the op's options allow them, and otherwise the plain ones.
template <typename T>
CellCode<T> cell_code(const ops::Recurrent& op, int64_t direction, bool has_peepholes);

}  // namespace revenant::cpu
