#include "revenant/cuda/memory.h"

#include <array>
#include <mutex>
#include <optional>

#include "revenant/base/text.h"
#include "revenant/cuda/devices.h"

namespace revenant::cuda {
namespace {

// Null if the device has none. It is our own, so that keeping freed memory changes nothing for the
// caller's CUDA code. Only the first call for a device can throw.
cudaMemPool_t pool_of(Device device) {
  static std::mutex mutex;
  static std::array<std::optional<cudaMemPool_t>, kMaxDevices> pools{};
  const std::scoped_lock lock(mutex);
  std::optional<cudaMemPool_t>& known = pools[device.index];
  if (known) return *known;
  cudaMemPool_t pool = nullptr;
  if (has_memory_pools(device)) {
    cudaMemPoolProps properties{};
    properties.allocType = cudaMemAllocationTypePinned;
    properties.location.type = cudaMemLocationTypeDevice;
    properties.location.id = device.index;
    runtime_api().cudaMemPoolCreate(&pool, &properties);
    uint64_t kept_bytes = UINT64_MAX;
    runtime_api().cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes);
  }
  return known.emplace(pool);
}

void* allocate_from(cudaMemPool_t pool, size_t nbytes, cudaStream_t stream) {
  const RuntimeApi& api = runtime_api();
  void* data = nullptr;
  if (pool == nullptr) {
    api.cudaMalloc(&data, nbytes);
  } else if (api.cudaMallocFromPoolAsync.unchecked(&data, nbytes, pool, stream) != cudaSuccess) {
    // Queued frees, and the pool's spare blocks, may make room.
    api.cudaGetLastError.unchecked();
    api.cudaStreamSynchronize(stream);
    api.cudaMemPoolTrimTo(pool, 0);
    api.cudaMallocFromPoolAsync(&data, nbytes, pool, stream);
  }
  return data;
}

}  // namespace

cudaStream_t& thread_stream(Device device) {
  thread_local std::array<cudaStream_t, kMaxDevices> streams{};
  return streams[device.index];
}

void* allocate(size_t nbytes, Device device) {
  if (nbytes == 0) return nullptr;
  try {
    return allocate_from(pool_of(device), nbytes, thread_stream(device));
  } catch (const Error& error) {
    rethrow_in(text("cannot allocate ", nbytes, " bytes on ", device), error);
  }
}

// A destructor cannot report a failure. One that matters is sticky, and fails the next call.
void release(void* data, Device device) noexcept {
  if (data == nullptr) return;
  const RuntimeApi& api = runtime_api();
  int previous = device.index;
  api.cudaGetDevice.unchecked(&previous);
  if (previous != device.index) api.cudaSetDevice.unchecked(device.index);
  if (pool_of(device) != nullptr) {
    api.cudaFreeAsync.unchecked(data, thread_stream(device));
  } else {
    // Unlike its asynchronous form, cudaFree does not promise to wait for queued work.
    api.cudaStreamSynchronize.unchecked(thread_stream(device));
    api.cudaFree.unchecked(data);
  }
  if (previous != device.index) api.cudaSetDevice.unchecked(previous);
}

}  // namespace revenant::cuda
