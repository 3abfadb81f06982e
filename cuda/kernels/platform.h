// All that differs between running a kernel's body on a GPU and on the host, where it is tested.
#pragma once

#include <cstddef>
#include <cstdint>

#include "revenant/cuda/kernels/arguments.h"

#ifdef __CUDACC__
#define REVENANT_DEVICE __device__ inline
#else
#define REVENANT_DEVICE inline
#endif

namespace revenant::cuda::kernels {

#ifdef __CUDACC__

template <typename T>
REVENANT_DEVICE T read(const void* data, int64_t index) {
  return static_cast<const T*>(data)[index];
}

template <typename T>
REVENANT_DEVICE void write(void* data, int64_t index, T value) {
  static_cast<T*>(data)[index] = value;
}

REVENANT_DEVICE void report(Fault* fault, const Fault& found) {
  if (atomicCAS(&fault->kind, Fault::kNone, found.kind) == Fault::kNone) *fault = found;
}

// Calls visit(i) for each i below `count`, shared among the warp.
template <typename Visit>
REVENANT_DEVICE void warp_each(int64_t count, const Visit& visit) {
  for (int64_t i = threadIdx.x % kWarp; i < count; i += kWarp) visit(i);
}

// Combines term(i) for each i below `count`, and gives every thread of the warp the result.
template <typename T, typename Term, typename Combine>
REVENANT_DEVICE T warp_fold(int64_t count, T value, const Term& term, const Combine& combine) {
  constexpr unsigned kAllLanes = 0xFFFFFFFF;
  warp_each(count, [&](int64_t i) { value = combine(value, term(i)); });
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return __shfl_sync(kAllLanes, value, 0);
}

#else

// Where the host keeps `size` bytes of device memory. Whoever runs kernels on the host defines it.
void* host_address(const void* data, int64_t offset, size_t size, bool writes);

template <typename T>
T read(const void* data, int64_t index) {
  return *static_cast<T*>(host_address(data, index * int64_t{sizeof(T)}, sizeof(T), false));
}

template <typename T>
void write(void* data, int64_t index, T value) {
  *static_cast<T*>(host_address(data, index * int64_t{sizeof(T)}, sizeof(T), true)) = value;
}

inline void report(Fault* fault, const Fault& found) {
  if (read<Fault>(fault, 0).kind == Fault::kNone) write(fault, 0, found);
}

template <typename Visit>
void warp_each(int64_t count, const Visit& visit) {
  for (int64_t i = 0; i < count; ++i) visit(i);
}

// Combines in the order in which a warp's first thread does.
template <typename T, typename Term, typename Combine>
T warp_fold(int64_t count, T value, const Term& term, const Combine& combine) {
  T lanes[kWarp];
  for (T& lane : lanes) lane = value;
  warp_each(count, [&](int64_t i) { lanes[i % kWarp] = combine(lanes[i % kWarp], term(i)); });
  for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    for (int lane = 0; lane < distance; ++lane) {
      lanes[lane] = combine(lanes[lane], lanes[lane + distance]);
    }
  }
  return lanes[0];
}

#endif

}  // namespace revenant::cuda::kernels
