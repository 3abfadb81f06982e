// The entry points. Each shares its items among the grid, and is found by name when it is loaded.
#include "revenant/cuda/kernels/bodies.h"

namespace revenant::cuda::kernels {

template <int kThreadsPerItem, typename Arguments>
REVENANT_DEVICE void run_grid(const Arguments& arguments, int64_t items) {
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int64_t stride = int64_t{gridDim.x} * blockDim.x / kThreadsPerItem;
  for (int64_t item = thread / kThreadsPerItem; item < items; item += stride) run(arguments, item);
}

#define REVENANT_ENTRY_POINT(Name, kThreadsPerItem)                                  \
  extern "C" __global__ void revenant_##Name(const __grid_constant__ Name arguments, \
                                             int64_t items) {                        \
    run_grid<kThreadsPerItem>(arguments, items);                                     \
  }
REVENANT_CUDA_KERNELS(REVENANT_ENTRY_POINT)

}  // namespace revenant::cuda::kernels
