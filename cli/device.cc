#include "revenant/cli/device.h"

#include "revenant/cuda/cuda.h"

namespace revenant::cli {

Device open_device(const std::string& name) {
  const Device device = parse_device(name);
  if (device.type == DeviceType::kCuda) {
    cuda::enable(device);
    cuda::set_device(device);
  }
  return device;
}

}  // namespace revenant::cli
