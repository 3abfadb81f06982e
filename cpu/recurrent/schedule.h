// How a stack of recurrent layers is cut into pieces, and where each piece keeps its data.
#pragma once

#include <cstddef>
#include <cstdint>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cpu {

// The sizes of a stack. A pass is one direction of one layer.
struct StackShape {
  StackShape(const ops::Recurrent& op, const Views& operands);

  int64_t passes() const { return layers * directions; }
  int64_t features_of(int64_t pass) const {
    return pass < directions ? features : directions * out;
  }
  // The number of weights in a pass, which is also its multiplications per row and step.
  int64_t weights_of(int64_t pass) const {
    return gates * hidden * (features_of(pass) + out) + (projects ? hidden * out : 0);
  }

  int64_t layers;
  int64_t directions;
  int64_t gates;
  // The largest that `run` may get.
  int64_t steps;
  int64_t batch;
  int64_t features;
  int64_t hidden;
  // The size of h: the projection's if there is one, else `hidden`.
  int64_t out;
  bool projects;
  // A GRU with linear_before_reset off.
  bool resets_first;
};

// The order of the columns of a product with the weights of all gates.
struct GateLayout {
  int64_t lanes = 0;
  // Packed weights put the gates of each group of `lanes` units side by side. Live ones do not.
  bool interleaved = false;
  // The last group is as wide as the others, as the kernels for one row need.
  bool padded = false;

  int64_t columns(int64_t units, int64_t gates) const {
    return gates * (padded ? (units + lanes - 1) & -lanes : units);
  }
};

// Where the weights come from.
enum class WeightSource : uint8_t { kPackedOnce, kPackedPerCall, kLive };

// What the threads of a pool share out.
enum class Split : uint8_t { kNone, kRows, kDirections, kUnits };

struct Schedule {
  // `can_pack` is false for float64; `constant` says that the weights are known now.
  Schedule(const StackShape& shape, bool can_pack, bool constant, int threads);

  WeightSource source;
  GateLayout layout;
  Split split;
  // The threads that share one block of rows, each with a range of units.
  int64_t unit_parts;
  // A block of rows goes through all steps and layers before the next starts.
  int64_t block_rows;
  // The input's product is made for a chunk of steps at once, of this many rows in all.
  int64_t chunk_rows;
  // A step makes and finishes the products of this many units at a time.
  int64_t slab_units;
  // Steps start at alternate ends of the weights, so that the most recent are still in cache.
  bool alternates;

  // Strides between rows, and sizes of buffers, in elements.
  int64_t state_stride;
  int64_t projected_stride;
  int64_t slab_stride;
  int64_t gathered_stride;
  int64_t between_stride;
  // One of the four buffers of a pass's state.
  int64_t state_size;
  // The sequence that one layer hands to the next.
  int64_t between_size;
  int64_t projected_size;
  int64_t gathered_size;
  int64_t slab_size;
  // All that a running pass needs besides its state.
  int64_t work_size;
  // All that a block of rows needs: states, then sequences between layers, then work.
  int64_t between_offset;
  int64_t work_offset;
  int64_t block_size;
};

// The buffers of a pass's state: h at even and at odd times, c, and the first phase's result.
inline constexpr int64_t kStateBuffers = 4;

// Whether that many multiplications repay waking other threads.
bool worth_threads(const StackShape& shape, int64_t rows, int64_t steps);

}  // namespace revenant::cpu
