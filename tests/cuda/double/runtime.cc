// The CUDA runtime's devices, streams and memory. Work is done at once, but a copy reaches the host
// only when it has waited, and until then the source of a copy from the host must stay as it is.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "revenant/tests/cuda/double/machine.h"

struct CUevent_st {
  revenant::cuda::testing::Progress progress;
};
struct CUmemPoolHandle_st {
  int device;
};
struct CUstream_st {};

namespace revenant::cuda::testing {
namespace {

constexpr cudaError_t kFailure = cudaErrorInvalidValue;

// One that the host has not waited for.
struct HostCopy {
  int device;
  const void* stream;
  char* host;
  std::vector<char> bytes;
  bool is_upload;
};
auto& host_copies = *new std::vector<HostCopy>;
auto& pinned = *new std::map<const void*, std::vector<char>>;

void copy(void* to, const void* from, size_t count) {
  const bool is_upload = !is_device_pointer(from);
  const bool is_download = !is_device_pointer(to);
  const auto* first =
      static_cast<const char*>(is_upload ? from : kernels::host_address(from, 0, count, false));
  if (is_upload || is_download) {
    ++control().calls[is_upload ? "copy to device" : "copy to host"];
    host_copies.push_back({current_device(),
                           working_stream(),
                           static_cast<char*>(is_upload ? const_cast<void*>(from) : to),
                           {first, first + count},
                           is_upload});
    if (is_download) return;
  } else {
    ++control().calls["copy on device"];
  }
  auto* target = static_cast<char*>(kernels::host_address(to, 0, count, true));
  require(target + count <= first || first + count <= target, "the ranges do not overlap");
  std::memcpy(target, first, count);
}

void check_kind(const void* to, const void* from, cudaMemcpyKind kind) {
  const auto is_held = [](const void* data) {
    return is_device_pointer(data) || pinned.contains(data);
  };
  require(!capture() || (is_held(to) && is_held(from)), "a captured copy has no pageable side");
  if (kind == cudaMemcpyDefault)
    return require(is_held(to) && is_held(from), "a copy of no stated kind has no pageable side");
  require(is_device_pointer(to) == (kind != cudaMemcpyDeviceToHost) &&
              is_device_pointer(from) == (kind != cudaMemcpyHostToDevice),
          "the pointers match the kind of copy");
}

void complete_host_copies(const void* stream) {
  const std::scoped_lock lock(machine_mutex());
  std::erase_if(host_copies, [&](const HostCopy& queued) {
    if (queued.stream != stream || queued.device != current_device()) return false;
    if (!queued.is_upload) std::ranges::copy(queued.bytes, queued.host);
    if (!std::equal(queued.bytes.begin(), queued.bytes.end(), queued.host))
      record_violation("cudaMemcpyAsync", "the source stays as it is until the copy is done");
    return true;
  });
}

int attribute_of(cudaDeviceAttr attribute) {
  const Settings& settings = control().settings;
  if (attribute == cudaDevAttrComputeCapabilityMajor) return settings.capability;
  if (attribute == cudaDevAttrMemoryPoolsSupported) return settings.has_pools ? 1 : 0;
  if (attribute == cudaDevAttrMultiProcessorCount) return settings.multiprocessors;
  if (attribute == cudaDevAttrMaxSharedMemoryPerBlockOptin) return settings.shared_bytes;
  return attribute == cudaDevAttrCooperativeLaunch && settings.cooperates ? 1 : 0;
}

}  // namespace

extern "C" {

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorMemoryAllocation ? "out of memory" : "the double refused";
}
cudaError_t cudaGetLastError() { return cudaSuccess; }

cudaError_t cudaDriverGetVersion(int* version) {
  return serve(__func__, kFailure, [&] { *version = control().settings.driver_version; });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return serve(__func__, kFailure, [&] {
    if (control().settings.driver_version < CUDART_VERSION / 1000 * 1000)
      return cudaErrorInsufficientDriver;
    if (control().settings.devices == 0) return cudaErrorNoDevice;
    *count = control().settings.devices;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  return serve(__func__, kFailure,
               [&] { std::ranges::copy("host-memory double (not a GPU)", properties->name); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  return serve(__func__, kFailure, [&] { *value = attribute_of(attribute); });
}

cudaError_t cudaGetDevice(int* device) {
  *device = current_device();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return serve(__func__, kFailure, [&] {
    require(device >= 0 && device < control().settings.devices, "the device exists");
    current_device() = device;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  return serve(__func__, kFailure, [&] { create(event); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return serve(__func__, kFailure, [&] { destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] { event->progress = progress_of(stream); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  return serve(__func__, kFailure, [&] { wait_for(stream, event->progress); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  complete_host_copies(stream);  // Even a wait that fails leaves no copy to land later.
  return serve(__func__, kFailure, [&] { finish(stream); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return serve(__func__, kFailure, [&] { create(stream); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return serve(__func__, kFailure, [&] { destroy(stream); });
}

cudaError_t cudaMalloc(void** data, size_t size) {
  return serve(__func__, kFailure, [&] {
    const char stream = 0;  // Nothing else uses this one, and it is done at once.
    begin_work(&stream);
    *data = allocate(size);
    finish(&stream);
    return *data != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFree(void* data) {
  return serve(__func__, kFailure, [&] {
    begin_work(data);
    release(data);
  });
}

cudaError_t cudaHostAlloc(void** host, size_t size, unsigned /*flags*/) {
  return serve(__func__, kFailure, [&] {
    std::vector<char> bytes(size, -1);
    *host = bytes.data();
    pinned[*host] = std::move(bytes);
    ++control().live_objects;
  });
}

cudaError_t cudaFreeHost(void* host) {
  return serve(__func__, kFailure, [&] {
    require(pinned.erase(host) == 1, "the memory is pinned");
    --control().live_objects;
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return serve(__func__, kFailure, [&] {
    require(control().settings.has_pools, "the device has memory pools");
    require(properties->allocType == cudaMemAllocationTypePinned &&
                properties->location.type == cudaMemLocationTypeDevice,
            "a pool is pinned on a device");
    *pool = new CUmemPoolHandle_st{properties->location.id};
  });
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/,
                                    void* value) {
  return serve(__func__, kFailure,
               [&] { require(pool != nullptr && value != nullptr, "no pointer is null"); });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*kept*/) {
  return serve(__func__, kFailure, [&] { require(pool != nullptr, "the pool exists"); });
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t size, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    require(pool->device == current_device() && size > 0, "the pool is the current device's");
    begin_work(stream);
    *data = allocate(size);
    return *data != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    begin_work(stream);
    release(data);
  });
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* data) {
  return serve(__func__, kFailure, [&] {
    attributes->type = pinned.contains(data) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
    if (!is_device_pointer(data)) return;
    attributes->type = cudaMemoryTypeDevice;
    attributes->device = device_of(data);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    check_kind(to, from, kind);
    queue_work(stream, [=] { copy(to, from, count); });
  });
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t count, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    queue_work(stream,
               [=] { std::memset(kernels::host_address(data, 0, count, true), value, count); });
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
