#include "revenant/cuda/context.h"

#include <map>

#include "revenant/cuda/devices.h"

namespace revenant::cuda {
namespace {

Context& context_of(Device device) {
  thread_local std::map<Device, Context> contexts;
  if (!contexts.contains(device)) check_usable(device);
  return contexts.try_emplace(device, device).first->second;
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
  const Owned<cudaEvent_t> owner(event, api.cudaEventDestroy.unchecked);
  api.cudaEventRecord(event, stream());
  api.cudaStreamWaitEvent(next, event, 0);
  move_to(next);
}

// The handles move now, since the caller may destroy the old stream.
void Context::move_to(cudaStream_t next) {
  if (blas_ != nullptr) blas_api().cublasSetStream_v2(blas_, next);
  if (dnn_ != nullptr) dnn_api().cudnnSetStream(dnn_, next);
  thread_stream(device_) = next;
}

Context::Detour::Detour(Context& context, cudaStream_t stream)
    : context_(context), usual_(context.stream()) {
  try {
    context.move_to(stream);
  } catch (const Error&) {
    go_back();
    throw;
  }
}

// Setting its stream also gives cuBLAS its own workspace back.
void Context::Detour::go_back() noexcept {
  if (context_.blas_ != nullptr) blas_api().cublasSetStream_v2.unchecked(context_.blas_, usual_);
  if (context_.dnn_ != nullptr) dnn_api().cudnnSetStream.unchecked(context_.dnn_, usual_);
  thread_stream(context_.device_) = usual_;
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

void Context::upload(void* data, const void* host, size_t nbytes) const {
  runtime_api().cudaMemcpyAsync(data, host, nbytes, cudaMemcpyHostToDevice, stream());
  synchronize();
}

void Context::download(void* host, const void* data, size_t nbytes) const {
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

void Context::synchronize() const { runtime_api().cudaStreamSynchronize(stream()); }

DeviceScope::DeviceScope(Device device) : context_(context_of(device)) {
  runtime_api().cudaGetDevice(&previous_);
  if (previous_ != device.index) runtime_api().cudaSetDevice(device.index);
}

DeviceScope::~DeviceScope() {
  if (previous_ != context_.device().index) runtime_api().cudaSetDevice.unchecked(previous_);
}

}  // namespace revenant::cuda
