// The states of a pool's streams, each in memory of its own on the model's device. Internal.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "revenant/runtime/batch_layout.h"
#include "revenant/tensor/queue.h"

namespace revenant::runtime {

class PoolStates {
 public:
  struct Release {
    const PoolStates* owner;
    void operator()(std::byte* data) const noexcept;
  };
  // One stream's states, which must not outlive this.
  using Memory = std::unique_ptr<std::byte, Release>;

  // Keeps references to all three. `layouts` has one for each state.
  PoolStates(const graph::Graph& graph, std::span<const BatchLayout> layouts, Queue& queue,
             size_t most_listed);

  size_t bytes_per_stream() const { return initial_.size(); }
  // In the initial state.
  Memory open() const;
  bool is_finite(const Memory& stream) const;
  NamedTensors named(const Memory& stream) const;
  // After an error the stream is as it was.
  void set_named(const Memory& stream, const NamedTensors& states) const;

  // The methods below are real-time on the CPU. They throw if the device fails.

  void reset(const Memory& stream) const;
  std::byte* place(const Memory& stream, size_t state) const {
    return stream.get() + offsets_[state];
  }
  // Makes a stream row `row` of the next batch.
  void list(size_t row, const Memory& stream) { listed_[row] = stream.get(); }
  // Queues copies of the first rows' states into `batches`, which has one for each state.
  void gather(size_t rows, std::span<void* const> batches);
  // Copies them back after gather(), and waits.
  void scatter(size_t rows, std::span<void* const> batches);

 private:
  // The CPU's backend would round a small state up to its alignment.
  bool is_on_heap() const { return graph_.device == kCpu || initial_.empty(); }
  Tensor view(std::vector<std::byte>& memory, size_t state) const;
  std::vector<std::byte> on_host(const Memory& stream) const;
  void move(size_t rows, std::span<void* const> batches, bool is_to_batch);

  const graph::Graph& graph_;
  std::span<const BatchLayout> layouts_;
  Queue& queue_;
  std::shared_ptr<Backend> backend_;
  std::vector<size_t> offsets_;
  std::vector<std::byte> initial_;
  std::vector<std::byte*> listed_;
  Storage listed_on_device_;  // Undefined on the CPU.
};

}  // namespace revenant::runtime
