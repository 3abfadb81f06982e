#include "revenant/cpu/recurrent/block.h"

#include <algorithm>

#include "revenant/base/thread_pool.h"

namespace revenant::cpu {
namespace {

template <typename T>
class BlockRunner {
 public:
  explicit BlockRunner(const Block<T>& block)
      : block_(block),
        shape_(block.shape),
        schedule_(block.schedule),
        lengths_(block.lengths),
        tensors_(block.tensors) {}

  void run() const {
    if (shape_.directions == 1) {
      run_layers_together();
    } else {
      for (int64_t layer = 0; layer < shape_.layers; ++layer) run_both_directions(layer);
    }
    if (lengths_.of(lengths_.rows - 1) < block_.steps) zero_past_lengths();
  }

 private:
  // Each chunk goes through all layers, so no buffer grows with the length.
  void run_layers_together() const {
    for (int64_t layer = 0; layer < shape_.layers; ++layer) load_state(layer, layer);
    for_each_chunk(block_.codes[0].reverse, [this](int64_t begin, int64_t end) {
      for (int64_t layer = 0; layer < shape_.layers; ++layer) {
        make_pass(layer, 0, layer, begin).run_chunk(begin, end);
      }
    });
    for (int64_t layer = 0; layer < shape_.layers; ++layer) store_state(layer, layer, 0);
  }

  void run_both_directions(int64_t layer) const {
    const auto run_direction = [this, layer](int64_t direction, int /*worker*/) {
      const Pass<T> pass = make_pass(layer, direction, direction, 0);
      load_state(2 * layer + direction, direction);
      for_each_chunk(pass.code.reverse,
                     [&](int64_t begin, int64_t end) { pass.run_chunk(begin, end); });
      store_state(2 * layer + direction, direction, direction);
    };
    if (block_.pool && schedule_.split == Split::kDirections) {
      return block_.pool->parallel_for(2, run_direction);
    }
    for (int64_t direction = 0; direction < 2; ++direction) run_direction(direction, 0);
  }

  template <typename Work>
  void for_each_chunk(bool reverse, const Work& work) const {
    const int64_t steps = lengths_.longest;
    const bool one_chunk = steps * lengths_.rows <= schedule_.chunk_rows;
    const int64_t chunk = one_chunk ? steps : schedule_.chunk_rows / lengths_.rows;
    for (int64_t done = 0; done < steps; done += chunk) {
      const int64_t count = std::min(chunk, steps - done);
      const int64_t begin = reverse ? steps - done - count : done;
      work(begin, begin + count);
    }
  }

  T* state_in(int64_t slot) const {
    return block_.memory + slot * kStateBuffers * schedule_.state_size;
  }

  // What `layer` hands to the next one, from `first_time` on.
  Sequence<T> after(int64_t layer, int64_t first_time) const {
    if (layer < 0) return tensors_.input;
    if (layer == shape_.layers - 1) return tensors_.output;
    return {.data = block_.memory + schedule_.between_offset + layer % 2 * schedule_.between_size,
            .time_stride = lengths_.rows * schedule_.between_stride,
            .row_stride = schedule_.between_stride,
            .first_time = first_time};
  }

  Pass<T> make_pass(int64_t layer, int64_t direction, int64_t slot, int64_t first_time) const {
    const int64_t work = schedule_.split == Split::kDirections ? direction : 0;
    return {.schedule = schedule_,
            .weights = block_.weights[layer * shape_.directions + direction],
            .code = block_.codes[direction],
            .lengths = lengths_,
            .input = after(layer - 1, first_time),
            .output = after(layer, first_time).from_feature(direction * shape_.out),
            .state = state_in(slot),
            .work = block_.memory + schedule_.work_offset + work * schedule_.work_size,
            .pool = schedule_.split == Split::kUnits ? block_.pool : nullptr,
            .starts_backwards = block_.starts_backwards};
  }

  // The buffer that holds a row's h when it starts or ends. See ChunkRunner::previous().
  T* h_at_edge(T* state, int64_t row, bool at_its_end) const {
    const int64_t time = at_its_end ? lengths_.of(row) : 0;
    return state + (time & 1) * schedule_.state_size + row * schedule_.state_stride;
  }

  void load_state(int64_t pass, int64_t slot) const {
    const bool reverse = block_.codes[shape_.directions == 2 ? slot : 0].reverse;
    T* const state = state_in(slot);
    T* const cell = state + 2 * schedule_.state_size;
    const Sequence<T>& h0 = tensors_.h0;
    const Sequence<T>& c0 = tensors_.c0;
    // The padding is zeroed too, so that no lane ever computes with denormals left in memory.
    std::fill_n(state, 2 * schedule_.state_size + lengths_.rows * schedule_.state_stride, T{0});
    for (int64_t row = 0; row < lengths_.rows && (h0.data || c0.data); ++row) {
      T* const h = h_at_edge(state, row, reverse);
      T* const c = cell + row * schedule_.state_stride;
      if (h0.data) copy_strided(h0.at(pass, row), h0.feature_stride, h, 1, shape_.out);
      if (c0.data) copy_strided(c0.at(pass, row), c0.feature_stride, c, 1, shape_.hidden);
    }
  }

  void store_state(int64_t pass, int64_t slot, int64_t direction) const {
    T* const state = state_in(slot);
    const Sequence<T>& h_n = tensors_.h_n;
    const Sequence<T>& c_n = tensors_.c_n;
    for (int64_t row = 0; row < lengths_.rows; ++row) {
      const T* h = h_at_edge(state, row, !block_.codes[direction].reverse);
      const T* c = state + 2 * schedule_.state_size + row * schedule_.state_stride;
      if (h_n.data) copy_strided(h, 1, h_n.at(pass, row), h_n.feature_stride, shape_.out);
      if (c_n.data) copy_strided(c, 1, c_n.at(pass, row), c_n.feature_stride, shape_.hidden);
    }
  }

  void zero_past_lengths() const {
    const Sequence<T>& output = tensors_.output;
    const int64_t features = shape_.directions * shape_.out;
    for (int64_t row = 0; row < lengths_.rows; ++row) {
      for (int64_t time = lengths_.of(row); time < block_.steps; ++time) {
        T* const to = output.at(time, row);
        if (output.feature_stride == 1) {
          std::fill_n(to, features, T{0});
        } else {
          for (int64_t i = 0; i < features; ++i) to[i * output.feature_stride] = 0;
        }
      }
    }
  }

  const Block<T>& block_;
  const StackShape& shape_;
  const Schedule& schedule_;
  const Lengths& lengths_;
  const StackTensors<T>& tensors_;
};

}  // namespace

template <typename T>
void Block<T>::run() const {
  BlockRunner<T>(*this).run();
}

template struct Block<float>;
template struct Block<double>;

}  // namespace revenant::cpu
