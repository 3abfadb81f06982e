// Runs a pipeline's stages on any stream of one layout. Sessions and pools share this. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/runtime/length_plans.h"
#include "revenant/runtime/stream_state.h"

namespace revenant::runtime {

// One thread at a time.
class Streamer {
 public:
  // Plans, and runs the warm-up. Keeps references to the model and the queue.
  Streamer(StagedModel& model, Queue& queue, BlockSizes block);
  Streamer(const Streamer&) = delete;
  Streamer& operator=(const Streamer&) = delete;

  const StagedModel& model() const { return model_; }
  const StreamLayout& layout() const { return layout_; }
  const graph::streaming::Timetable& timetable() const { return timetable_; }
  PlanInfo plan_info() const;

  // A stream at its start, after the warm-up. It must not outlive this.
  StreamState open() const;
  // Ends the stream, gives what is left of each output, and resets it.
  Tensors finish(StreamState& stream, bool is_profiling);

  // The methods below are real-time. They throw if the device fails.

  void reset(StreamState& stream) const;

  // Whether the program takes a signal that is so many frames longer.
  bool has_room(const StreamState& stream, int64_t frames) const {
    return frames <= model_.pipeline.longest - stream.frames();
  }
  // Where the stream will be after so many more frames. Valid until the next call.
  const graph::streaming::Moment& look(const StreamState& stream, int64_t frames,
                                       bool ends = false);
  // The frames that an output can then give.
  int64_t ready(const StreamState& stream, size_t output) const;
  // Goes where look() said, with these frames of the inputs. If it fails, the stream stays.
  // False if the queue has a fault.
  [[nodiscard]] bool advance(StreamState& stream, std::span<const InputBuffer> inputs,
                             const FrameRange& range, bool is_profiling);

  // After look() at the end: whether the offline model takes a signal of that length.
  bool may_end();
  // Whether that signal has no frames, and gives none.
  bool is_empty() const;

  // Writes an output's next frames; or, once the stream has ended, one that has none.
  void deliver(StreamState& stream, size_t output, void* data, const FrameRange& range) const;
  // Whether the stream has given no more than was due, as deliver_due() needs.
  bool is_on_time(const StreamState& stream) const;
  // Writes those that became due since `earlier` input frames, with zeros before the first.
  void deliver_due(StreamState& stream, size_t output, int64_t earlier, void* data,
                   FrameRange range) const;

  // An output's sizes with so many frames. For one without time, 0 means that it is not there yet.
  void output_sizes(size_t output, int64_t frames, Ints& sizes) const;

 private:
  struct Running {
    LengthPlans plans;
    plan::Runner* runner = nullptr;
    int64_t ticks = 0;  // Those that `runner` is sized for.
  };

  void plan_stage(size_t index);
  void warm_up(StreamState& stream);
  bool run_stage(size_t index, StreamState& stream, bool is_profiling);
  const symbolic::Guard* broken_guard();

  StagedModel& model_;
  Queue& queue_;
  StreamLayout layout_;
  graph::streaming::Timetable timetable_;
  std::vector<Running> stages_;
  symbolic::Bindings bindings_;
  Ints next_ticks_;
  graph::streaming::Moment next_;
  std::vector<std::byte> start_bytes_;
  Ints start_counts_;
};

}  // namespace revenant::runtime
