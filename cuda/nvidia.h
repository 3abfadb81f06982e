// Every NVIDIA function that the backend calls, under its own name.
#pragma once

#include <cublas_v2.h>
#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <memory>
#include <type_traits>

#include "revenant/cuda/library.h"

namespace revenant::cuda {

// Throws, naming `call`, unless the status is success.
void check(cudaError_t status, const char* call);
void check(cublasStatus_t status, const char* call);
void check(cudnnStatus_t status, const char* call);

template <typename Signature>
struct Function;

// A function of a library. Calling it checks its status.
template <typename Result, typename... Parameters>
struct Function<Result(Parameters...)> {
  Function(const Library& library, const char* function)
      : name(function),
        unchecked(reinterpret_cast<Result (*)(Parameters...)>(library.find(function))) {}

  void operator()(Parameters... arguments) const { check(unchecked(arguments...), name); }

  const char* name;
  Result (*unchecked)(Parameters...);
};

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a member's name.
#define REVENANT_FUNCTION(name) \
  Function<decltype(::name)> name { library, #name }
// NOLINTEND(bugprone-macro-parentheses)

struct RuntimeApi {
  Library library{"the CUDA 13 runtime", "libcudart.so.13"};
  REVENANT_FUNCTION(cudaDeviceGetAttribute);
  REVENANT_FUNCTION(cudaDriverGetVersion);
  REVENANT_FUNCTION(cudaEventCreateWithFlags);
  REVENANT_FUNCTION(cudaEventDestroy);
  REVENANT_FUNCTION(cudaEventRecord);
  REVENANT_FUNCTION(cudaFree);
  REVENANT_FUNCTION(cudaFreeAsync);
  REVENANT_FUNCTION(cudaFreeHost);
  REVENANT_FUNCTION(cudaGetDevice);
  REVENANT_FUNCTION(cudaGetDeviceCount);
  REVENANT_FUNCTION(cudaGetDeviceProperties);
  REVENANT_FUNCTION(cudaGetErrorString);
  REVENANT_FUNCTION(cudaGetLastError);
  REVENANT_FUNCTION(cudaGraphDestroy);
  REVENANT_FUNCTION(cudaGraphExecDestroy);
  REVENANT_FUNCTION(cudaGraphInstantiate);
  REVENANT_FUNCTION(cudaGraphLaunch);
  REVENANT_FUNCTION(cudaHostAlloc);
  REVENANT_FUNCTION(cudaKernelSetAttributeForDevice);
  REVENANT_FUNCTION(cudaLaunchCooperativeKernel);
  REVENANT_FUNCTION(cudaLaunchKernel);
  REVENANT_FUNCTION(cudaLibraryGetKernel);
  REVENANT_FUNCTION(cudaLibraryLoadData);
  REVENANT_FUNCTION(cudaMalloc);
  REVENANT_FUNCTION(cudaMallocFromPoolAsync);
  REVENANT_FUNCTION(cudaMemcpyAsync);
  REVENANT_FUNCTION(cudaMemPoolCreate);
  REVENANT_FUNCTION(cudaMemPoolSetAttribute);
  REVENANT_FUNCTION(cudaMemPoolTrimTo);
  REVENANT_FUNCTION(cudaMemsetAsync);
  REVENANT_FUNCTION(cudaPointerGetAttributes);
  REVENANT_FUNCTION(cudaSetDevice);
  REVENANT_FUNCTION(cudaStreamBeginCapture);
  REVENANT_FUNCTION(cudaStreamCreateWithFlags);
  REVENANT_FUNCTION(cudaStreamDestroy);
  REVENANT_FUNCTION(cudaStreamEndCapture);
  REVENANT_FUNCTION(cudaStreamSynchronize);
  REVENANT_FUNCTION(cudaStreamWaitEvent);
};

struct BlasApi {
  Library library{"cuBLAS 13", "libcublas.so.13"};
  REVENANT_FUNCTION(cublasCreate_v2);
  REVENANT_FUNCTION(cublasDestroy_v2);
  REVENANT_FUNCTION(cublasGemmStridedBatchedEx_64);
  REVENANT_FUNCTION(cublasGetStatusString);
  REVENANT_FUNCTION(cublasSetStream_v2);
  REVENANT_FUNCTION(cublasSetWorkspace_v2);
};

// cuDNN 9 marks its direct convolution calls as deprecated, and keeps them.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
struct DnnApi {
  Library library{"cuDNN 9", "libcudnn.so.9"};
  REVENANT_FUNCTION(cudnnCreate);
  REVENANT_FUNCTION(cudnnDestroy);
  REVENANT_FUNCTION(cudnnGetErrorString);
  REVENANT_FUNCTION(cudnnSetStream);
  REVENANT_FUNCTION(cudnnCreateTensorDescriptor);
  REVENANT_FUNCTION(cudnnDestroyTensorDescriptor);
  REVENANT_FUNCTION(cudnnCreateFilterDescriptor);
  REVENANT_FUNCTION(cudnnDestroyFilterDescriptor);
  REVENANT_FUNCTION(cudnnCreateConvolutionDescriptor);
  REVENANT_FUNCTION(cudnnDestroyConvolutionDescriptor);
  REVENANT_FUNCTION(cudnnCreateRNNDescriptor);
  REVENANT_FUNCTION(cudnnDestroyRNNDescriptor);
  REVENANT_FUNCTION(cudnnCreateRNNDataDescriptor);
  REVENANT_FUNCTION(cudnnDestroyRNNDataDescriptor);
  REVENANT_FUNCTION(cudnnSetTensorNdDescriptor);
  REVENANT_FUNCTION(cudnnGetTensorNdDescriptor);
  REVENANT_FUNCTION(cudnnSetFilterNdDescriptor);
  REVENANT_FUNCTION(cudnnSetConvolutionNdDescriptor);
  REVENANT_FUNCTION(cudnnSetConvolutionGroupCount);
  REVENANT_FUNCTION(cudnnSetConvolutionMathType);
  REVENANT_FUNCTION(cudnnGetConvolutionForwardWorkspaceSize);
  REVENANT_FUNCTION(cudnnGetConvolutionBackwardDataWorkspaceSize);
  REVENANT_FUNCTION(cudnnConvolutionForward);
  REVENANT_FUNCTION(cudnnConvolutionBackwardData);
  REVENANT_FUNCTION(cudnnSetRNNDescriptor_v8);
  REVENANT_FUNCTION(cudnnSetRNNDataDescriptor);
  REVENANT_FUNCTION(cudnnGetRNNWeightSpaceSize);
  REVENANT_FUNCTION(cudnnGetRNNWeightParams);
  REVENANT_FUNCTION(cudnnGetRNNTempSpaceSizes);
  REVENANT_FUNCTION(cudnnRNNForward);
};
#pragma GCC diagnostic pop

#undef REVENANT_FUNCTION

// Owns an object of the runtime's, of type Handle.
template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, cudaError_t (*)(Handle)>;

// Each loads its library on the first call, or throws.
const RuntimeApi& runtime_api();
const BlasApi& blas_api();
const DnnApi& dnn_api();

// Whether cuDNN declined because it cannot do this, so that another way is worth trying.
inline bool is_not_supported(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

}  // namespace revenant::cuda
