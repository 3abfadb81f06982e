#include "revenant/tensor/cpu/backend.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {

std::shared_ptr<Backend> default_cpu_backend() { return cpu::make_backend(); }

}  // namespace revenant
