// One stream through a pipeline: the frames that it holds, and how far it has got. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/runtime/stream_layout.h"
#include "revenant/tensor/backend.h"

namespace revenant::runtime {

// Some of the frames in a caller's buffer.
struct FrameRange {
  int64_t first = 0;
  int64_t count = 0;
  int64_t total = 0;  // All that the buffer has.
};

class StreamState {
 public:
  // Before its first frame, with no warm-up. Keeps references to all three.
  StreamState(const StagedModel& model, const StreamLayout& layout,
              const graph::streaming::Timetable& timetable);

  // A copy of what is still needed, which suits any longest block.
  NamedTensors named() const;
  // Takes all that named() gave. After an error the state is as it was.
  void set_named(const NamedTensors& tensors);

  // The methods below are real-time on the CPU. They throw if a device fails.

  graph::streaming::Moment now() const { return {frames(), false, ticks()}; }
  int64_t frames() const { return counts_[0]; }
  int64_t delivered(size_t output) const { return counts_[delivered_ + output]; }
  void set_delivered(size_t output, int64_t frames) { counts_[delivered_ + output] = frames; }

  // Makes room in each queue for what it will hold at `next`, and remembers where the stream is.
  void begin(const graph::streaming::Moment& next);
  void arrive(const graph::streaming::Moment& next);
  // Goes back to where begin() was called.
  void undo() noexcept;

  // The place of a frame, counted from the queue's first ever.
  std::byte* frame(size_t queue, int64_t index) const {
    const StreamLayout::Region& region = layout_->queues[queue];
    return memory_ + region.offset +
           static_cast<size_t>(index - counts_[bases_ + queue]) * region.frame_bytes;
  }
  std::byte* cell(size_t index, bool is_next = false) const {
    const StreamLayout::Region& region = layout_->cells[index];
    return memory_ + region.offset +
           ((counts_[sides_ + index] != 0) != is_next ? region.frame_bytes : 0);
  }
  void turn_cell(size_t index) { counts_[sides_ + index] ^= 1; }

  // Each copies between a caller's buffer and `place`, where time is the first axis.
  void put(std::byte* place, const StreamLayout::Buffer& buffer, const void* data,
           const FrameRange& range);
  void get(void* data, const StreamLayout::Buffer& buffer, const std::byte* place,
           const FrameRange& range);

  size_t count_size() const { return counts_.size(); }
  void save(std::span<std::byte> bytes, std::span<int64_t> counts) const;
  void restore(std::span<const std::byte> bytes, std::span<const int64_t> counts);
  bool is_finite() const;

 private:
  std::span<const int64_t> ticks() const { return std::span(counts_).subspan(1, sides_ - 1); }
  std::span<const int64_t> all_delivered() const {
    return std::span(counts_).subspan(delivered_, bases_ - delivered_);
  }
  // The first frame that a queue still needs, and how many it has from there.
  std::pair<int64_t, int64_t> live_frames(size_t queue) const;
  void move_to_start(size_t queue, int64_t end);
  Tensor view(const std::byte* place, const TensorMeta& meta) const;
  Tensor live_view(size_t queue) const;

  const StagedModel* model_;
  const StreamLayout* layout_;
  const graph::streaming::Timetable* timetable_;
  Device device_;
  std::shared_ptr<Backend> backend_;
  Storage storage_;
  std::byte* memory_;
  std::vector<std::byte> staging_;  // On the host, for another device than the CPU.

  // The input's frames, each stage's ticks, the side of each cell that is current, each output's
  // frames, and the frame at which each queue's memory starts. These say where the parts begin.
  size_t sides_;
  size_t delivered_;
  size_t bases_;
  Ints counts_;
  Ints undone_;  // Up to `bases_`.
};

}  // namespace revenant::runtime
