#include "revenant/cuda/nvidia.h"

#include "revenant/base/text.h"

namespace revenant::cuda {
namespace {

[[noreturn]] void fail_call(const char* call, const char* reason, bool is_out_of_memory) {
  fail(is_out_of_memory ? ErrorKind::kLimit : ErrorKind::kDevice, call, " failed: ", reason);
}

// Never destroyed, because static tensors are freed after other statics are gone.
template <typename Api>
const Api& loaded() {
  static const Api* const kApi = new Api;
  return *kApi;
}

}  // namespace

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  // Otherwise the caller's own CUDA code would find this error later.
  runtime_api().cudaGetLastError.unchecked();
  fail_call(call, runtime_api().cudaGetErrorString.unchecked(status),
            status == cudaErrorMemoryAllocation);
}

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  fail_call(call, blas_api().cublasGetStatusString.unchecked(status),
            status == CUBLAS_STATUS_ALLOC_FAILED);
}

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  fail_call(call, dnn_api().cudnnGetErrorString.unchecked(status),
            status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED);
}

const RuntimeApi& runtime_api() { return loaded<RuntimeApi>(); }
const BlasApi& blas_api() { return loaded<BlasApi>(); }
const DnnApi& dnn_api() { return loaded<DnnApi>(); }

}  // namespace revenant::cuda
