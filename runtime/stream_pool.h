#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "revenant/runtime/session.h"

namespace revenant {

namespace runtime {
class LivePool;
}

// Names an open stream. No pool gives it out again.
enum class StreamId : uint64_t {};

// Many streams through one model, of which any can step together. An idle stream costs
// only its state. One thread at a time; for more threads, give each a pool on the same Model.
class StreamPool {
 public:
  // A symbol in `inputs`, such as Dim("batch", {.max = 64}), marks the batch axis and the most
  // streams in one step; an input without it is common to all. The states' and outputs' batch axes
  // are inferred. Throws, naming the node, if the model mixes the rows of a batch. Where it cannot
  // be proved that they stay apart, the streams run in turn, on the same buffers.
  //
  // A model whose batch is fixed takes no symbol. Its streams then run one after another, and every
  // buffer holds theirs end to end.
  //
  // On a GPU it needs CudaOptions::pools, and keeps the states there.
  //
  // A streaming program takes blocks of one length, and each stream's outputs are those of
  // Session::process.
  StreamPool(Model model, const std::vector<InputSpec>& inputs);
  ~StreamPool();
  StreamPool(StreamPool&&) noexcept;
  StreamPool& operator=(StreamPool&&) noexcept;

  // A new stream, in the initial state. May allocate.
  StreamId open();
  // Frees the stream. Throws if it is not open.
  void close(StreamId stream);
  // The number of open streams.
  size_t size() const;
  // The most streams that one step takes.
  size_t max_batch() const;
  // Whether a step runs its streams as one batch. If not, they run in turn, which is slower.
  bool is_batched() const;
  // Why they run in turn, with the node that is the cause. Empty if they are batched.
  const std::string& why_in_turn() const;
  // What each open stream costs.
  size_t bytes_per_stream() const;

  // Steps the streams as the rows of a batch, in this order. Real-time, like Session::step;
  // if it is refused, no stream's state changes.
  [[nodiscard]] Status step(std::span<const StreamId> streams, BufferList<InputBuffer> inputs,
                            BufferList<OutputBuffer> outputs) noexcept;
  // The sizes of an output of the last step, if that succeeded. Before any step, the largest.
  std::vector<int64_t> output_sizes(size_t output) const;

  // Like Session::finish, with a batch of 1.
  Tensors finish(StreamId stream);
  // Returns one stream to the initial state.
  [[nodiscard]] Status reset(StreamId stream) noexcept;
  // Like Session::last_error.
  std::string_view last_error() const noexcept;

  // Whether the stream's state is free of NaN and infinity. One that is not needs a reset.
  bool is_finite(StreamId stream) const;
  // A copy of the stream's state, with a batch of 1; a Session takes it too.
  NamedTensors state(StreamId stream) const;
  // Replaces the stream's named states.
  void set_state(StreamId stream, const NamedTensors& state);

 private:
  struct Body;
  std::unique_ptr<Body> body_;
  std::unique_ptr<runtime::LivePool> live_;  // Instead, for a streaming program.
};

}  // namespace revenant
