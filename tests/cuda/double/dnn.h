// What the double's parts of cuDNN share.
#pragma once

#include <cudnn.h>

#include <vector>

#include "revenant/tests/cuda/double/machine.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

struct cudnnContext : revenant::cuda::testing::Handle {};

// Contiguous, which is all that the double takes.
struct cudnnTensorStruct {
  cudnnDataType_t type = CUDNN_DATA_FLOAT;
  std::vector<int> sizes;

  bool operator==(const cudnnTensorStruct&) const = default;
};

namespace revenant::cuda::testing {

inline constexpr cudnnStatus_t kRefused = CUDNN_STATUS_BAD_PARAM;

// Checks a workspace, and spoils it.
void use_workspace(void* workspace, size_t given, size_t needed);

// Counts a float32 call that is free to use TF32.
void note_math(cudnnDataType_t type, cudnnMathType_t math);

}  // namespace revenant::cuda::testing
