// PyTorch's type promotion. Internal.
#pragma once

#include "revenant/tensor/tensor.h"

namespace revenant {

// The smallest dtype that suits both.
DType promote(DType a, DType b);

// The dtype of an op on both. Within a category (bool, integer, floating), a tensor with axes
// outranks one without, which outranks a number.
DType promote(const TensorOrScalar& a, const TensorOrScalar& b);

}  // namespace revenant
