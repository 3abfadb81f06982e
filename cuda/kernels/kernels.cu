// The entry points. Each is found by name when it is loaded.
#include "revenant/cuda/kernels/bodies.h"

namespace revenant::cuda::kernels {

#define REVENANT_ITEM_ENTRY(Name, kThreadsPerItem)                                   \
  extern "C" __global__ void revenant_##Name(const __grid_constant__ Name arguments, \
                                             int64_t items) {                        \
    run_items<kThreadsPerItem>(arguments, items);                                    \
  }
REVENANT_ITEM_KERNELS(REVENANT_ITEM_ENTRY)

#define REVENANT_BLOCK_ENTRY(Name)                                \
  extern "C" __global__ void __launch_bounds__(Name::kMaxThreads) \
      revenant_##Name(const __grid_constant__ Name arguments) {   \
    run_thread(arguments);                                        \
  }
REVENANT_BLOCK_KERNELS(REVENANT_BLOCK_ENTRY)

}  // namespace revenant::cuda::kernels
