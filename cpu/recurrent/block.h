#pragma once

#include <array>

#include "revenant/cpu/recurrent/pass.h"

namespace revenant::cpu {

// The tensors of a call. A state that is absent has no data.
template <typename T>
struct StackTensors {
  Sequence<T> input;
  Sequence<T> h0;
  Sequence<T> c0;
  Sequence<T> output;
  Sequence<T> h_n;
  Sequence<T> c_n;

  // The rows from `first` on.
  StackTensors from_row(int64_t first) const {
    return {input.from_row(first),  h0.from_row(first),  c0.from_row(first),
            output.from_row(first), h_n.from_row(first), c_n.from_row(first)};
  }
};

// A block of rows on its way through all layers and steps.
template <typename T>
struct Block {
  const StackShape& shape;
  const Schedule& schedule;
  // One for each pass, and one for each direction.
  const PassWeights<T>* weights;
  const CellCode<T>* codes;
  const StackTensors<T>& tensors;
  Lengths lengths;
  // The output's length, which may be more than any row's.
  int64_t steps;
  // Schedule::block_size elements.
  T* memory;
  // Optional: shares out directions or units, as the schedule says.
  ThreadPool* pool;
  bool starts_backwards;

  void run() const;
};

}  // namespace revenant::cpu
