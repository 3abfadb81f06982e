#pragma once

#include "revenant/cuda/launch.h"

namespace revenant::cuda {

// Contiguous sequences and states in device memory, and the lengths on the host.
struct Batch {
  DType dtype;
  bool batch_first;
  int64_t steps;
  Ints lengths;
  void* x;
  void* y;
  void* h0;  // Null for zeros, as c0 is.
  void* c0;
  void* h;
  void* c;  // Null but for an LSTM.

  int64_t size() const { return std::ssize(lengths); }
  // `data` as this batch's sequences, with `features` elements from one step of one to the next.
  kernels::Sequences sequences(void* data, int64_t features) const {
    if (batch_first) return {array_of(data, dtype), features, steps * features};
    return {array_of(data, dtype), size() * features, features};
  }
  // The lengths as int64 in device memory.
  Buffer upload_lengths(const Context& context) const {
    Buffer copy = context.buffer(bytes_of(size(), kInt64));
    context.upload(copy.get(), lengths.data(), bytes_of(size(), kInt64));
    return copy;
  }
};

// Copies an initial state, or zeros if there is none.
inline void start_state(const Context& context, void* state, const void* initial, size_t nbytes) {
  if (initial == nullptr) return context.zero(state, nbytes);
  context.copy(state, initial, nbytes);
}

}  // namespace revenant::cuda
