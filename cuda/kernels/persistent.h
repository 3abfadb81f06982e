// A recurrent layer's whole sequence in one launch, with its weights on the chip throughout.
//
// A group of blocks takes a few rows of the batch in one direction. The blocks share out the hidden
// units, and `lanes` threads of a warp share each unit's columns. At each step those threads add up
// the unit's products for every row, and lane r applies the gates of row r. So a thread holds the
// state of at most one unit of one row.
#pragma once

#include "revenant/cuda/kernels/recurrent.h"

namespace revenant::cuda::kernels {

// What one load from shared memory brings.
struct alignas(16) Quad {
  float at[4];
};

template <int kGates>
class PersistentThread {
 public:
  REVENANT_DEVICE explicit PersistentThread(const PersistentLayer& op)
      : op_(op),
        direction_(block_index() / op.group_blocks / op.groups),
        first_row_(block_index() / op.group_blocks % op.groups * op.group_rows),
        rows_(op.batch - first_row_ < op.group_rows ? op.batch - first_row_ : op.group_rows),
        lane_(thread_index() % op.lanes),
        unit_((block_index() % op.group_blocks * thread_count() + thread_index()) / op.lanes) {}

  REVENANT_DEVICE void run() {
    load_weights();
    start_state();
    for (int step = 0; step < op_.steps; ++step) {
      // These loads are under way while the product is made.
      float from_input[kGates] = {};
      if (step < length_) load_input(step, from_input);
      float from_state[kGates] = {};
      multiply(step % 2, from_state);
      if (step < length_) apply_gates(from_input, from_state);
      if (owns_state()) {
        const int64_t at = position(step) * op_.directions + direction_;
        write(op_.y, at * op_.hidden + unit_, step < length_ ? h_ : 0.0F);
      }
      if (step + 1 < op_.steps) share_state((step + 1) % 2);
    }
    if (owns_state()) write(op_.h, state_place(lane_, unit_), h_);
    if (owns_state() && kGates == 4) write(op_.c, state_place(lane_, unit_), c_);
  }

 private:
  static constexpr int kHeldQuads = PersistentLayer::kHeldColumns / 4;
  // Far enough ahead to hide a read of main memory behind the shortest steps.
  static constexpr int kPrefetchedSteps = 4;

  REVENANT_DEVICE const PersistentLayer::Pass& pass() const { return op_.passes[direction_]; }
  REVENANT_DEVICE bool owns_state() const { return lane_ < rows_ && unit_ < op_.hidden; }
  REVENANT_DEVICE int64_t state_place(int row, int unit) const {
    return (int64_t{direction_} * op_.batch + first_row_ + row) * op_.hidden + unit;
  }
  // Which vector of the input and the output this thread's row is at. Its padding comes last.
  REVENANT_DEVICE int64_t position(int step) const {
    const int time = pass().is_reversed && step < length_ ? length_ - 1 - step : step;
    return int64_t{time} * op_.time_stride + int64_t{first_row_ + lane_} * op_.row_stride;
  }

  // Shared memory has the weights that registers do not hold, then two copies of the rows' states.
  REVENANT_DEVICE Quad& shared_weights(int quad, int gate) const {
    const int index = (quad - kHeldQuads) * kGates + gate;
    return reinterpret_cast<Quad*>(shared_floats())[index * thread_count() + thread_index()];
  }
  REVENANT_DEVICE int padded_hidden() const { return 4 * op_.quads * op_.lanes; }
  REVENANT_DEVICE float* shared_state(int copy, int row) const {
    const int weights = 4 * (op_.quads - kHeldQuads) * kGates * thread_count();
    const int index = weights + (copy * op_.group_rows + row) * padded_hidden();
    return shared_floats() + index;
  }

  REVENANT_DEVICE Quad read_weights(int quad, int gate) const {
    Quad weights{};
    const int first = 4 * (quad * op_.lanes + lane_);
    const int64_t row = int64_t{op_.starts[gate] + unit_} * op_.hidden;
    REVENANT_UNROLL
    for (int i = 0; i < 4; ++i) {
      if (unit_ < op_.hidden && first + i < op_.hidden)
        weights.at[i] = read<float>(pass().weights, row + first + i);
    }
    return weights;
  }

  REVENANT_DEVICE void load_weights() {
    REVENANT_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      REVENANT_UNROLL
      for (int quad = 0; quad < kHeldQuads; ++quad) held_[quad][gate] = read_weights(quad, gate);
      for (int quad = kHeldQuads; quad < op_.quads; ++quad)
        shared_weights(quad, gate) = read_weights(quad, gate);
      if (!owns_state()) continue;
      const float of_state = load_or<float>(pass().state_bias, op_.starts[gate] + unit_, 0);
      bias_[gate] = load_or<float>(pass().input_bias, op_.starts[gate] + unit_, 0);
      // A GRU's reset gate scales its candidate's second bias too.
      (kGates == 3 && gate == 2 ? candidate_bias_ : bias_[gate]) += of_state;
    }
  }

  REVENANT_DEVICE void start_state() {
    for (int row = 0; row < rows_; ++row) {
      for (int unit = thread_index(); unit < padded_hidden(); unit += thread_count()) {
        shared_state(0, row)[unit] =
            unit < op_.hidden ? load_or<float>(op_.h0, state_place(row, unit), 0) : 0;
        shared_state(1, row)[unit] = 0;
      }
    }
    if (owns_state()) {
      length_ = static_cast<int>(length_of(op_.lengths, first_row_ + lane_));
      h_ = load_or<float>(op_.h0, state_place(lane_, unit_), 0);
      c_ = load_or<float>(op_.c0, state_place(lane_, unit_), 0);
    }
    sync_block();
  }

  REVENANT_DEVICE void load_input(int step, float (&products)[kGates]) const {
    const int64_t width = int64_t{kGates} * op_.hidden;
    const int64_t now = position(step) * width + unit_;
    const bool has_later = step + kPrefetchedSteps < length_;
    const int64_t later = position(has_later ? step + kPrefetchedSteps : step) * width + unit_;
    REVENANT_UNROLL
    for (int gate = 0; gate < kGates; ++gate) {
      products[gate] = read<float>(pass().from_input, now + op_.starts[gate]);
      prefetch<float>(pass().from_input, later + op_.starts[gate]);
    }
  }

  REVENANT_DEVICE static void accumulate(float& sum, const Quad& weights, const Quad& state) {
    REVENANT_UNROLL
    for (int i = 0; i < 4; ++i) sum += weights.at[i] * state.at[i];
  }

  // Gives lane r the unit's products for row r.
  REVENANT_DEVICE void multiply(int copy, float (&products)[kGates]) const {
    for (int row = 0; row < rows_; ++row) {
      const Quad* state = reinterpret_cast<const Quad*>(shared_state(copy, row)) + lane_;
      float sums[kGates] = {};
      REVENANT_UNROLL
      for (int quad = 0; quad < kHeldQuads; ++quad, state += op_.lanes) {
        const Quad values = *state;
        REVENANT_UNROLL
        for (int gate = 0; gate < kGates; ++gate) accumulate(sums[gate], held_[quad][gate], values);
      }
      REVENANT_KEEP_ROLLED
      for (int quad = kHeldQuads; quad < op_.quads; ++quad, state += op_.lanes) {
        const Quad values = *state;
        REVENANT_UNROLL
        for (int gate = 0; gate < kGates; ++gate)
          accumulate(sums[gate], shared_weights(quad, gate), values);
      }
      for (int distance = op_.lanes / 2; distance > 0; distance /= 2) {
        REVENANT_UNROLL
        for (int gate = 0; gate < kGates; ++gate) sums[gate] += shuffle_xor(sums[gate], distance);
      }
      REVENANT_UNROLL
      for (int gate = 0; gate < kGates; ++gate) {
        if (row == lane_) products[gate] = sums[gate];
      }
    }
  }

  // The gates are in PyTorch's order.
  REVENANT_DEVICE void apply_gates(const float (&from_input)[kGates],
                                   const float (&from_state)[kGates]) {
    const auto sum = [&](int gate) { return from_input[gate] + bias_[gate] + from_state[gate]; };
    if constexpr (kGates == 1) {
      h_ = op_.is_relu ? larger(sum(0), 0.0F) : std::tanh(sum(0));
    } else if constexpr (kGates == 3) {
      const float reset = sigmoid(sum(0)) * (from_state[2] + candidate_bias_);
      const float keep = sigmoid(sum(1));
      h_ = (1 - keep) * std::tanh(from_input[2] + bias_[2] + reset) + keep * h_;
    } else {
      c_ = sigmoid(sum(1)) * c_ + sigmoid(sum(0)) * std::tanh(sum(2));
      h_ = sigmoid(sum(3)) * std::tanh(c_);
    }
  }

  // Brings every unit's new state into this block's shared memory. The copies take turns, so that
  // one wait in each step is enough: a thread that runs ahead writes where none still reads.
  REVENANT_DEVICE void share_state(int copy) const {
    if (op_.group_blocks == 1) {
      if (owns_state()) shared_state(copy, lane_)[unit_] = h_;
      return sync_block();
    }
    const int64_t first = int64_t{copy} * op_.directions * op_.batch * op_.hidden;
    if (owns_state()) write(op_.exchange, first + state_place(lane_, unit_), h_);
    sync_grid();
    for (int i = thread_index(); i < rows_ * op_.hidden; i += thread_count()) {
      shared_state(copy, i / op_.hidden)[i % op_.hidden] =
          read<float>(op_.exchange, first + state_place(0, i));
    }
    sync_block();
  }

  const PersistentLayer& op_;
  int direction_;
  int first_row_;
  int rows_;
  int lane_;
  int unit_;
  int length_ = 0;  // Stays 0 in a thread that holds no state.
  Quad held_[kHeldQuads][kGates] = {};
  float bias_[kGates] = {};
  float candidate_bias_ = 0;
  float h_ = 0;
  float c_ = 0;
};

template <int kGates>
REVENANT_DEVICE void run_thread(const Persistent<kGates>& op) {
  PersistentThread<kGates>(op).run();
}

}  // namespace revenant::cuda::kernels
