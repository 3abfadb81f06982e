#include "revenant/cuda/context.h"

#include <map>

#include "revenant/base/text.h"
#include "revenant/cuda/devices.h"

namespace revenant::cuda {
namespace {

using kernels::Fault;

Context& context_of(Device device) {
  thread_local std::map<Device, Context> contexts;
  if (!contexts.contains(device)) check_usable(device);
  return contexts.try_emplace(device, device).first->second;
}

[[noreturn]] void throw_fault(const Fault& fault) {
  if (fault.kind == Fault::kZeroDivisor) refuse("integer division by zero");
  refuse("index ", fault.index, " is out of range for axis ", fault.axis, " of size ", fault.size,
         fault.size == 0 ? "" : text(" (expected ", fault.lowest, " to ", fault.size - 1, ")"));
}

}  // namespace

Context::~Context() {
  if (blas_ != nullptr) blas_api().cublasDestroy_v2.unchecked(blas_);
  if (dnn_ != nullptr) dnn_api().cudnnDestroy.unchecked(dnn_);
}

void Context::set_stream(cudaStream_t next) {
  if (next == stream()) return;
  const RuntimeApi& api = runtime_api();
  cudaEvent_t event = nullptr;
  api.cudaEventCreateWithFlags(&event, cudaEventDisableTiming);
  const std::unique_ptr<CUevent_st, cudaError_t (*)(cudaEvent_t)> owner(
      event, api.cudaEventDestroy.unchecked);
  api.cudaEventRecord(event, stream());
  api.cudaStreamWaitEvent(next, event, 0);
  // The handles move now, since the caller may destroy the old stream.
  if (blas_ != nullptr) blas_api().cublasSetStream_v2(blas_, next);
  if (dnn_ != nullptr) dnn_api().cudnnSetStream(dnn_, next);
  thread_stream(device_) = next;
}

cublasHandle_t Context::blas() {
  if (blas_ == nullptr) {
    cublasHandle_t handle = nullptr;
    blas_api().cublasCreate_v2(&handle);
    std::unique_ptr<cublasContext, cublasStatus_t (*)(cublasHandle_t)> owner(
        handle, blas_api().cublasDestroy_v2.unchecked);
    blas_api().cublasSetStream_v2(handle, stream());
    blas_ = owner.release();
  }
  return blas_;
}

cudnnHandle_t Context::dnn() {
  if (dnn_ == nullptr) {
    blas_api();  // cuDNN loads part of it by name, which pip's folders would hide.
    cudnnHandle_t handle = nullptr;
    dnn_api().cudnnCreate(&handle);
    std::unique_ptr<cudnnContext, cudnnStatus_t (*)(cudnnHandle_t)> owner(
        handle, dnn_api().cudnnDestroy.unchecked);
    dnn_api().cudnnSetStream(handle, stream());
    dnn_ = owner.release();
  }
  return dnn_;
}

Buffer Context::buffer(size_t nbytes) const {
  return {static_cast<std::byte*>(allocate(nbytes, device_)), Releaser{device_}};
}

void* Context::workspace(size_t nbytes) {
  if (nbytes > workspace_bytes_) {
    workspace_.reset();
    workspace_bytes_ = 0;
    workspace_ = buffer(nbytes);
    workspace_bytes_ = nbytes;
  }
  return workspace_.get();
}

void Context::upload(void* data, const void* host, size_t nbytes) const {
  if (nbytes == 0) return;
  const RuntimeApi& api = runtime_api();
  cudaPointerAttributes source{};
  api.cudaPointerGetAttributes(&source, host);
  api.cudaMemcpyAsync(data, host, nbytes, cudaMemcpyHostToDevice, stream());
  // Pageable memory has been read by now. Pinned memory is read when the stream gets there.
  if (source.type != cudaMemoryTypeUnregistered) api.cudaStreamSynchronize(stream());
}

void Context::download(void* host, const void* data, size_t nbytes) {
  if (nbytes > 0)
    runtime_api().cudaMemcpyAsync(host, data, nbytes, cudaMemcpyDeviceToHost, stream());
  synchronize();
}

void Context::copy(void* out, const void* data, size_t nbytes) const {
  if (nbytes > 0)
    runtime_api().cudaMemcpyAsync(out, data, nbytes, cudaMemcpyDeviceToDevice, stream());
}

void Context::zero(void* data, size_t nbytes) const {
  if (nbytes > 0) runtime_api().cudaMemsetAsync(data, 0, nbytes, stream());
}

Fault* Context::watch_for_fault() {
  if (!fault_) {
    Buffer fault = buffer(sizeof(Fault));
    zero(fault.get(), sizeof(Fault));
    fault_ = std::move(fault);
  }
  may_have_fault_ = true;
  return reinterpret_cast<Fault*>(fault_.get());
}

void Context::check_faults() {
  if (may_have_fault_) synchronize();
}

void Context::synchronize() {
  Fault fault{};
  if (may_have_fault_) {
    runtime_api().cudaMemcpyAsync(&fault, fault_.get(), sizeof(Fault), cudaMemcpyDeviceToHost,
                                  stream());
  }
  runtime_api().cudaStreamSynchronize(stream());
  may_have_fault_ = false;
  if (fault.kind == Fault::kNone) return;
  fault_.reset();
  throw_fault(fault);
}

DeviceScope::DeviceScope(Device device) : context_(context_of(device)) {
  runtime_api().cudaGetDevice(&previous_);
  if (previous_ != device.index) runtime_api().cudaSetDevice(device.index);
}

DeviceScope::~DeviceScope() {
  if (previous_ != context_.device().index) runtime_api().cudaSetDevice.unchecked(previous_);
}

}  // namespace revenant::cuda
