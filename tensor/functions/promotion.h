// PyTorch's type promotion. Internal.
#pragma once

#include "revenant/tensor/tensor.h"

namespace revenant {

// The smallest dtype that suits both.
DType promote(DType a, DType b);

// The dtype of an op on both. Within a category (bool, integer, floating), a tensor with axes
// outranks one without, which outranks a number.
DType promote(const TensorOrScalar& a, const TensorOrScalar& b);

// x in the dtype that arithmetic on it is done in, for a function of several ops to round only
// once. An undefined tensor stays so.
Tensor widened(const Tensor& x);

}  // namespace revenant
