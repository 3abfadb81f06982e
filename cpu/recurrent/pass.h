#pragma once

#include <cstdint>

#include "revenant/cpu/recurrent/cell_code.h"
#include "revenant/cpu/recurrent/schedule.h"
#include "revenant/cpu/recurrent/sequence.h"
#include "revenant/cpu/recurrent/weights.h"

namespace revenant {
class ThreadPool;
}

namespace revenant::cpu {

// One direction of one layer, on a block of rows.
template <typename T>
struct Pass {
  const Schedule& schedule;
  const PassWeights<T>& weights;
  const CellCode<T>& code;
  const Lengths& lengths;
  Sequence<T> input;
  Sequence<T> output;
  // Schedule's state buffers, and its work memory.
  T* state;
  T* work;
  // Optional: shares out the units.
  ThreadPool* pool;
  // Takes the weights last to first at even times, and not at odd ones.
  bool starts_backwards;

  // Runs the steps from `begin` to `end`, or back, which hold at most a chunk's rows.
  void run_chunk(int64_t begin, int64_t end) const;
};

}  // namespace revenant::cpu
