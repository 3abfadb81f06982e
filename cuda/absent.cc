// cuda.h in a build without the toolkit.
#include "revenant/base/text.h"
#include "revenant/cuda/cuda.h"

namespace revenant::cuda {
namespace {

[[noreturn]] void refuse_device(Device device) {
  fail(ErrorKind::kDevice, "cannot use ", device, ": Revenant was built without CUDA (",
       REVENANT_CUDA_MISSING, ")");
}

}  // namespace

void enable(Device device) { refuse_device(device); }
int device_count() { return 0; }
std::string device_name(Device device) { refuse_device(device); }
Device current_device() { refuse_device(kCuda); }
void set_device(Device device) { refuse_device(device); }
Stream current_stream(Device device) { refuse_device(device); }
void set_stream(Stream /*stream*/, Device device) { refuse_device(device); }
void synchronize(Device device) { refuse_device(device); }
void allow_tf32(bool /*allowed*/) {}
void allow_approximate_gates(bool /*allowed*/) {}

}  // namespace revenant::cuda
