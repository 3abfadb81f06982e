#include "revenant/cuda/memory.h"

#include <array>
#include <mutex>

#include "revenant/base/text.h"
#include "revenant/cuda/devices.h"

namespace revenant::cuda {
namespace {

// A pool of our own, so that keeping freed memory changes nothing for the caller's CUDA code.
cudaMemPool_t pool_of(Device device) {
  static std::mutex mutex;
  static std::array<cudaMemPool_t, kMaxDevices> pools{};
  const std::scoped_lock lock(mutex);
  cudaMemPool_t& pool = pools[device.index];
  if (pool == nullptr) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device.index;
    runtime_api().cudaMemPoolCreate(&pool, &properties);
    uint64_t kept_bytes = UINT64_MAX;
    runtime_api().cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
  }
  return pool;
}

}  // namespace

cudaStream_t& thread_stream(Device device) {
  thread_local std::array<cudaStream_t, kMaxDevices> streams{};
  return streams[device.index];
}

void* allocate(size_t nbytes, Device device) {
  if (nbytes == 0) return nullptr;
  const RuntimeApi& api = runtime_api();
  cudaMemPool_t pool = pool_of(device);
  cudaStream_t stream = thread_stream(device);
  void* data = nullptr;
  if (api.cudaMallocFromPoolAsync.unchecked(&data, nbytes, pool, stream) == cudaSuccess)
    return data;
  // Queued frees, and the pool's spare blocks, may make room.
  api.cudaGetLastError.unchecked();
  api.cudaStreamSynchronize(stream);
  api.cudaMemPoolTrimTo(pool, 0);
  try {
    api.cudaMallocFromPoolAsync(&data, nbytes, pool, stream);
  } catch (const Error& error) {
    rethrow_in(text("cannot allocate ", nbytes, " bytes on ", device), error);
  }
  return data;
}

// A destructor cannot report a failure. One that matters is sticky, and fails the next call.
void release(void* data, Device device) noexcept {
  if (data == nullptr) return;
  const RuntimeApi& api = runtime_api();
  int previous = device.index;
  api.cudaGetDevice.unchecked(&previous);
  if (previous != device.index) api.cudaSetDevice.unchecked(device.index);
  api.cudaFreeAsync.unchecked(data, thread_stream(device));
  if (previous != device.index) api.cudaSetDevice.unchecked(previous);
}

}  // namespace revenant::cuda
