#include "revenant/cuda/devices.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/cuda/nvidia.h"

namespace revenant::cuda {
namespace {

constexpr int kOldestCapability = 8;

[[noreturn]] void fail_without_gpu(const std::string& reason) {
  fail(ErrorKind::kDevice, "no GPU can be used: ", reason);
}

constexpr const char* kNoDriver = "the NVIDIA driver is not installed (libcuda.so.1 is missing)";

const RuntimeApi& load_runtime() {
  try {
    return runtime_api();
  } catch (const Error& error) {
    fail_without_gpu(has_driver() ? error.what() : text(kNoDriver, ", and ", error.what()));
  }
}

int attribute(cudaDeviceAttr name, Device device) {
  int value = 0;
  runtime_api().cudaDeviceGetAttribute(&value, name, device.index);
  return value;
}

}  // namespace

int count_devices() {
  const RuntimeApi& api = load_runtime();
  int count = 0;
  const cudaError_t status = api.cudaGetDeviceCount.unchecked(&count);
  if (status == cudaErrorInsufficientDriver) {
    int version = 0;
    api.cudaDriverGetVersion(&version);
    if (version == 0) fail_without_gpu(kNoDriver);
    fail_without_gpu(text("the NVIDIA driver supports CUDA ", version / 1000, ".",
                          version % 1000 / 10, ", but CUDA 13 is needed"));
  }
  if (status != cudaErrorNoDevice) check(status, api.cudaGetDeviceCount.name);
  if (count == 0) fail_without_gpu("the NVIDIA driver finds none");
  return std::min(count, kMaxDevices);
}

void check_usable(Device device) {
  if (device.type != DeviceType::kCuda) refuse("expected a cuda device, but got ", device);
  const int count = count_devices();
  if (device.index < 0 || device.index >= count) {
    fail(ErrorKind::kDevice, "there is no ", device, ": the last GPU is cuda:", count - 1);
  }
  const int major = attribute(cudaDevAttrComputeCapabilityMajor, device);
  if (major < kOldestCapability) {
    fail(ErrorKind::kDevice, device, " has compute capability ", major, ".",
         attribute(cudaDevAttrComputeCapabilityMinor, device), ", but ", kOldestCapability,
         ".0 or later is needed");
  }
}

DeviceLimits limits_of(Device device) {
  const int multiprocessors = attribute(cudaDevAttrMultiProcessorCount, device);
  return {multiprocessors,
          static_cast<size_t>(attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, device)),
          attribute(cudaDevAttrCooperativeLaunch, device) != 0 ? multiprocessors : 0};
}

bool has_memory_pools(Device device) {
  return attribute(cudaDevAttrMemoryPoolsSupported, device) != 0;
}

}  // namespace revenant::cuda
