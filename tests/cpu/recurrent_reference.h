#pragma once

#include <vector>

#include "tests/cpu/harness.h"

namespace revenant::cpu {

// The results of `op`, one sequence and one unit at a time, in float64.
std::vector<Array> recurrent_reference(const ops::Recurrent& op,
                                       const std::vector<Array>& operands);

}  // namespace revenant::cpu
