// cuDNN's handles and tensors.
#include "revenant/tests/cuda/double/dnn.h"

#include <cstring>

namespace revenant::cuda::testing {

void use_workspace(void* workspace, size_t given, size_t needed) {
  require(given >= needed, "the workspace is large enough");
  std::memset(kernels::host_address(workspace, 0, given, true), 0xFF, given);
}

void note_math(cudnnDataType_t type, cudnnMathType_t math) {
  if (type == CUDNN_DATA_FLOAT && math != CUDNN_FMA_MATH) ++control().calls["tf32"];
}

extern "C" {

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) { return "the double refused"; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  return serve(__func__, kRefused, [&] { create(handle); });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  return serve(__func__, kRefused, [&] { destroy(handle); });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return serve(__func__, kRefused, [&] { handle->stream = stream; });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return serve(__func__, kRefused, [&] { create(tensor); });
}

cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return serve(__func__, kRefused, [&] { destroy(tensor); });
}

cudnnStatus_t cudnnSetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, cudnnDataType_t type,
                                         int rank, const int sizes[], const int strides[]) {
  return serve(__func__, kRefused, [&] {
    require(rank >= 3 && rank <= CUDNN_DIM_MAX, "a tensor has 3 to 8 axes");
    for (int axis = rank - 1, stride = 1; axis >= 0; stride *= sizes[axis--]) {
      require(sizes[axis] > 0 && strides[axis] == stride, "a tensor is contiguous and not empty");
    }
    *tensor = {type, {sizes, sizes + rank}};
  });
}

cudnnStatus_t cudnnGetTensorNdDescriptor(cudnnTensorDescriptor_t tensor, int room,
                                         cudnnDataType_t* type, int* rank, int sizes[],
                                         int strides[]) {
  return serve(__func__, kRefused, [&] {
    *type = tensor->type;
    *rank = static_cast<int>(tensor->sizes.size());
    require(room >= *rank, "there is room for every axis");
    for (int axis = *rank - 1, stride = 1; axis >= 0; stride *= sizes[axis--]) {
      sizes[axis] = tensor->sizes[axis];
      strides[axis] = stride;
    }
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
