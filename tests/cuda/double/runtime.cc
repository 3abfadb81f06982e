// The CUDA runtime. Work is done at once, but a copy reaches the host only when it has waited.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "revenant/cuda/kernels/bodies.h"
#include "revenant/tests/cuda/double/machine.h"

struct CUevent_st {
  revenant::cuda::testing::Progress progress;
};
struct CUmemPoolHandle_st {
  int device;
};
struct CUkern_st {
  std::string_view name;
  void (*run)(const void* arguments, int64_t items);
};

namespace revenant::cuda::testing {
namespace {

constexpr cudaError_t kFailure = cudaErrorInvalidValue;
constexpr uint32_t kFatBinaryMagic = 0xBA55ED50;

struct Download {
  int device;
  cudaStream_t stream;
  void* host;
  std::vector<char> bytes;
};
std::vector<Download>& downloads = *new std::vector<Download>;

// Backwards, so that no kernel can count on the order of its items.
template <typename Arguments>
void run_items(const void* arguments, int64_t items) {
  while (items-- > 0) kernels::run(*static_cast<const Arguments*>(arguments), items);
}

#define REVENANT_HOST_KERNEL(Name, kThreadsPerItem) {"revenant_" #Name, run_items<kernels::Name>},
CUkern_st host_kernels[] = {REVENANT_CUDA_KERNELS(REVENANT_HOST_KERNEL)};

void copy(void* to, const void* from, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  require(is_device_pointer(to) == (kind != cudaMemcpyDeviceToHost) &&
              is_device_pointer(from) == (kind != cudaMemcpyHostToDevice),
          "the pointers match the kind of copy");
  if (kind != cudaMemcpyHostToDevice) from = kernels::host_address(from, 0, count, false);
  const auto* first = static_cast<const char*>(from);
  if (kind == cudaMemcpyDeviceToHost) {
    ++control().calls["copy to host"];
    return downloads.push_back({current_device(), stream, to, {first, first + count}});
  }
  ++control().calls[kind == cudaMemcpyHostToDevice ? "copy to device" : "copy on device"];
  auto* target = static_cast<char*>(kernels::host_address(to, 0, count, true));
  require(target + count <= first || first + count <= target, "the ranges do not overlap");
  std::memcpy(target, first, count);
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
  return serve(__func__, kFailure, [&] {
    *value = attribute == cudaDevAttrComputeCapabilityMajor ? control().settings.capability : 0;
  });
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
  {
    // Even a wait that fails leaves no copy to land later.
    const std::scoped_lock lock(machine_mutex());
    std::erase_if(downloads, [&](const Download& download) {
      if (download.stream != stream || download.device != current_device()) return false;
      std::ranges::copy(download.bytes, static_cast<char*>(download.host));
      return true;
    });
  }
  return serve(__func__, kFailure, [&] { finish(stream); });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return serve(__func__, kFailure, [&] {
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
    attributes->type =
        data == control().settings.pinned ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    begin_work(stream);
    copy(to, from, count, kind, stream);
  });
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t count, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    begin_work(stream);
    std::memset(kernels::host_address(data, 0, count, true), value, count);
  });
}

cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* code, cudaJitOption* /*jit*/,
                                void** /*jit_values*/, unsigned /*jit_count*/,
                                cudaLibraryOption* /*options*/, void** /*values*/,
                                unsigned /*count*/) {
  return serve(__func__, kFailure, [&] {
    require(*static_cast<const uint32_t*>(code) == kFatBinaryMagic, "the code is a fat binary");
    *library = static_cast<cudaLibrary_t>(const_cast<void*>(code));
  });
}

cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t /*library*/,
                                 const char* name) {
  return serve(__func__, kFailure, [&] {
    *kernel = std::ranges::find(host_kernels, name, &CUkern_st::name);
    require(*kernel != std::end(host_kernels), "the kernel exists");
  });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                             size_t /*shared*/, cudaStream_t stream) {
  return serve(__func__, kFailure, [&] {
    require(grid.x > 0 && grid.x <= INT32_MAX && block.x > 0 && block.x <= 1024 &&
                block.x % kernels::kWarp == 0,
            "the grid is not empty, and its blocks are whole warps");
    begin_work(stream);
    static_cast<const CUkern_st*>(kernel)->run(arguments[0], *static_cast<int64_t*>(arguments[1]));
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
