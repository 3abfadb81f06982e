// Seeded calls of every op, for tests that must hold for all of them.
#pragma once

#include <cstdint>
#include <optional>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant::test {

struct OpCase {
  Op op;
  Tensors operands;
};

// A call of the op, which is valid for most seeds. Nothing if no case has been written for it.
std::optional<OpCase> op_case(const OpType& type, uint32_t seed);

}  // namespace revenant::test
