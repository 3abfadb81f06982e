// Launching the kernels, and describing tensors to them.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "absl/container/inlined_vector.h"
#include "revenant/cuda/context.h"
#include "revenant/cuda/kernels/arguments.h"
#include "revenant/tensor/kernel.h"

namespace revenant::cuda {

// The sizes or strides of a tensor, without allocating.
using Axes = absl::InlinedVector<int64_t, kernels::kMaxAxes>;

struct LaunchShape {
  int64_t blocks;
  int threads;
  size_t shared_bytes = 0;
  bool is_cooperative = false;  // The blocks may wait for each other.
};

// Queues a kernel for `items` items, unless there are none.
#define REVENANT_DECLARE_LAUNCH(Name, kThreadsPerItem)                  \
  void launch(Context& context, int64_t items, kernels::Name arguments, \
              size_t shared_bytes_per_thread = 0);
REVENANT_ITEM_KERNELS(REVENANT_DECLARE_LAUNCH)
#undef REVENANT_DECLARE_LAUNCH

// For more than 48 KB of shared memory, a kernel must first be allowed it.
#define REVENANT_DECLARE_LAUNCH(Name)                                               \
  void launch(Context& context, const LaunchShape& shape, kernels::Name arguments); \
  void allow_all_shared_memory(const kernels::Name& kernel, Device device);
REVENANT_BLOCK_KERNELS(REVENANT_DECLARE_LAUNCH)
#undef REVENANT_DECLARE_LAUNCH

inline kernels::Array array_of(void* data, DType dtype) {
  const internal::DTypeInfo& info = internal::info_of(dtype);
  return {data, dtype, info.size, is_floating_point(dtype), info.is_signed};
}
inline kernels::Array array_of(const View& view) {
  return array_of(view.present ? view.data : nullptr, view.dtype);
}

inline size_t bytes_of(int64_t elements, DType dtype) {
  return static_cast<size_t>(elements) * element_size(dtype);
}
inline size_t bytes_of(const View& view) { return bytes_of(view.numel(), view.dtype); }

// The address `elements` after `data`.
inline void* advance(void* data, int64_t elements, DType dtype) {
  return static_cast<std::byte*>(data) + elements * static_cast<int64_t>(element_size(dtype));
}

// Adds an innermost axis, merged with the one before where every array allows it.
template <int N>
void add_axis(kernels::Walk<N>& walk, int64_t size, const std::array<int64_t, size_t{N}>& strides) {
  if (size == 1) return;
  walk.count *= size;
  const auto continues = [size](int64_t inner, int64_t outer) { return outer == inner * size; };
  if (walk.rank == 0 || !std::ranges::equal(strides, walk.strides[walk.rank - 1], continues)) {
    walk.sizes[walk.rank++] = 1;
  }
  walk.sizes[walk.rank - 1] *= size;
  std::ranges::copy(strides, walk.strides[walk.rank - 1]);
}

// A view's stride on the axis that is `from_end` before its last; 0 where it is broadcast.
int64_t broadcast_stride(const View& view, size_t from_end);

// A walk over `sizes` through views that broadcast to them.
template <typename... Each>
kernels::Walk<sizeof...(Each)> walk_over(std::span<const int64_t> sizes, const Each&... views) {
  kernels::Walk<sizeof...(Each)> walk;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    add_axis(walk, sizes[axis], {broadcast_stride(views, sizes.size() - 1 - axis)...});
  }
  return walk;
}

int64_t count_of(std::span<const int64_t> sizes);
Axes dense_strides(std::span<const int64_t> sizes);

// The lines of a contiguous view along `axis`, which may be negative.
kernels::Lines lines_of(const View& view, int64_t axis);

// An element of an int64 or int32 operand that is in host memory.
inline int64_t host_integer(const View& view, int64_t index) {
  return view.dtype == kInt32 ? view.as<int32_t>()[index] : view.as<int64_t>()[index];
}

// Copies `x`, broadcast and converted, to `out`.
void copy_view(Context& context, const View& out, const View& x);

}  // namespace revenant::cuda
