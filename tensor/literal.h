// Values that fake tensors keep because the code spells them out. Internal.
#pragma once

#include <span>

#include "revenant/tensor/op.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// If `tensor` is a literal, or a fake copy, conversion or repetition of one, such as zeros(): a
// real CPU tensor with its values, which must not be written to. Otherwise an undefined tensor.
Tensor literal_values(const Tensor& tensor);

// Lets the fake `result` of `op` keep its values, if they follow from a literal at no cost.
void keep_literal(const Op& op, std::span<const Tensor> operands, const Tensor& result);

}  // namespace revenant
