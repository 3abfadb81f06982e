#include "revenant/cuda/cuda.h"

#include "revenant/cpu/linking.h"
#include "revenant/cuda/backend.h"
#include "revenant/cuda/context.h"
#include "revenant/cuda/devices.h"

namespace revenant::cuda {

void enable(Device device) {
  check_usable(device);
  // Ops that a GPU runs as their parts work out their sizes on the CPU.
  cpu::link_all_kernels();
  register_backend(DeviceType::kCuda, backend());
}

int device_count() {
  try {
    return count_devices();
  } catch (const Error&) {
    return 0;
  }
}

std::string device_name(Device device) {
  check_usable(device);
  cudaDeviceProp properties{};
  runtime_api().cudaGetDeviceProperties(&properties, device.index);
  return properties.name;
}

Device current_device() {
  count_devices();
  Device device = kCuda;
  runtime_api().cudaGetDevice(&device.index);
  return device;
}

void set_device(Device device) {
  check_usable(device);
  runtime_api().cudaSetDevice(device.index);
}

Stream current_stream(Device device) { return DeviceScope(device).context().stream(); }

void set_stream(Stream stream, Device device) { DeviceScope(device).context().set_stream(stream); }

void synchronize(Device device) { DeviceScope(device).context().synchronize(); }

void allow_tf32(bool allowed) { tf32_is_allowed = allowed; }
void allow_approximate_gates(bool allowed) { approximate_gates_are_allowed = allowed; }

}  // namespace revenant::cuda
