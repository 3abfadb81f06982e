// Passing tensors to and from other libraries with no copy. Include <dlpack/dlpack.h> to look
// inside. For CUDA memory, ordering the two libraries' streams is up to you.
#pragma once

#include "revenant/tensor/tensor.h"

struct DLManagedTensor;
struct DLManagedTensorVersioned;

namespace revenant {

// A view of a real CPU or CUDA tensor, which keeps its storage alive until the deleter is called.
DLManagedTensorVersioned* to_dlpack(const Tensor& tensor);

// A tensor on the same memory. Takes ownership, even if it throws. Memory that is marked read-only
// must not be written to through the result; to_dlpack marks it, and any view of it, read-only
// again.
Tensor from_dlpack(DLManagedTensorVersioned* managed);
// The same for DLPack before version 1.
Tensor from_dlpack(DLManagedTensor* managed);

}  // namespace revenant
