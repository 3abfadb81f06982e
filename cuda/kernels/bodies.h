// What each thread of every kernel does.
#pragma once

#include "revenant/cuda/kernels/cast.h"
#include "revenant/cuda/kernels/copies.h"
#include "revenant/cuda/kernels/elementwise.h"
#include "revenant/cuda/kernels/fused.h"
#include "revenant/cuda/kernels/indexing.h"
#include "revenant/cuda/kernels/persistent.h"
#include "revenant/cuda/kernels/recurrent.h"
#include "revenant/cuda/kernels/reductions.h"

namespace revenant::cuda::kernels {

// Takes this thread's share of the items.
template <int kThreadsPerItem, typename Arguments>
REVENANT_DEVICE void run_items(const Arguments& arguments, int64_t items) {
  const int64_t thread = int64_t{block_index()} * thread_count() + thread_index();
  const int64_t stride = int64_t{block_count()} * thread_count() / kThreadsPerItem;
  for (int64_t item = thread / kThreadsPerItem; item < items; item += stride) run(arguments, item);
}

}  // namespace revenant::cuda::kernels
