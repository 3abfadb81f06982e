// All that differs between running a kernel's threads on a GPU and on the host, where they are
// tested.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "revenant/cuda/kernels/arguments.h"

#ifdef __CUDACC__
#include <cooperative_groups.h>
#define REVENANT_DEVICE __device__ inline
#define REVENANT_UNROLL _Pragma("unroll")
#define REVENANT_KEEP_ROLLED _Pragma("unroll 1")
#else
#define REVENANT_DEVICE inline
#define REVENANT_UNROLL
#define REVENANT_KEEP_ROLLED
#endif

namespace revenant::cuda::kernels {

#ifdef __CUDACC__

REVENANT_DEVICE int thread_index() { return threadIdx.x; }
REVENANT_DEVICE int thread_count() { return blockDim.x; }
REVENANT_DEVICE int block_index() { return blockIdx.x; }
REVENANT_DEVICE int block_count() { return gridDim.x; }

// The block's shared memory, aligned to 16 bytes.
REVENANT_DEVICE float* shared_floats() {
  extern __shared__ __align__(16) float memory[];
  return memory;
}

REVENANT_DEVICE void sync_block() { __syncthreads(); }
// Only in a cooperative launch.
REVENANT_DEVICE void sync_grid() { cooperative_groups::this_grid().sync(); }

// Each gives another lane's value. The whole warp must call it.
template <typename T>
REVENANT_DEVICE T shuffle(T value, int lane) {
  return __shfl_sync(0xFFFFFFFF, value, lane);
}
template <typename T>
REVENANT_DEVICE T shuffle_xor(T value, int distance) {
  return __shfl_xor_sync(0xFFFFFFFF, value, distance);
}

template <typename T>
REVENANT_DEVICE T read(const void* data, int64_t index) {
  return static_cast<const T*>(data)[index];
}

template <typename T>
REVENANT_DEVICE void write(void* data, int64_t index, T value) {
  static_cast<T*>(data)[index] = value;
}

template <typename T>
REVENANT_DEVICE void prefetch(const void* data, int64_t index) {
  asm volatile("prefetch.L1 [%0];" : : "l"(static_cast<const T*>(data) + index));
}

REVENANT_DEVICE void report(Fault* fault, const Fault& found) {
  if (atomicCAS(&fault->kind, Fault::kNone, found.kind) == Fault::kNone) *fault = found;
}

#else

// Whoever runs kernels on the host defines those without a body.
int thread_index();
int thread_count();
int block_index();
int block_count();
float* shared_floats();
void sync_block();
void sync_grid();
uint64_t shuffle_bits(uint64_t bits, int lane);
// Where the host keeps `size` bytes of device memory.
void* host_address(const void* data, int64_t offset, size_t size, bool writes);

template <typename T>
T shuffle(T value, int lane) {
  uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof(T));
  bits = shuffle_bits(bits, lane);
  std::memcpy(&value, &bits, sizeof(T));
  return value;
}

template <typename T>
T shuffle_xor(T value, int distance) {
  return shuffle(value, (thread_index() % kWarp) ^ distance);
}

template <typename T>
T read(const void* data, int64_t index) {
  return *static_cast<T*>(host_address(data, index * int64_t{sizeof(T)}, sizeof(T), false));
}

template <typename T>
void write(void* data, int64_t index, T value) {
  *static_cast<T*>(host_address(data, index * int64_t{sizeof(T)}, sizeof(T), true)) = value;
}

template <typename T>
void prefetch(const void* data, int64_t index) {
  host_address(data, index * int64_t{sizeof(T)}, sizeof(T), false);
}

inline void report(Fault* fault, const Fault& found) {
  if (read<Fault>(fault, 0).kind == Fault::kNone) write(fault, 0, found);
}

#endif

// Calls visit(i) for each i below `count`, shared among the warp.
template <typename Visit>
REVENANT_DEVICE void warp_each(int64_t count, const Visit& visit) {
  for (int64_t i = thread_index() % kWarp; i < count; i += kWarp) visit(i);
}

// Combines term(i) for each i below `count`, and gives every thread of the warp the result.
template <typename T, typename Term, typename Combine>
REVENANT_DEVICE T warp_fold(int64_t count, T value, const Term& term, const Combine& combine) {
  warp_each(count, [&](int64_t i) { value = combine(value, term(i)); });
  for (int distance = kWarp / 2; distance > 0; distance /= 2)
    value = combine(value, shuffle_xor(value, distance));
  return shuffle(value, 0);
}

}  // namespace revenant::cuda::kernels
