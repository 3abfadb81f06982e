// What a StreamPool does for a streaming program. Each stream is at a place of its own, so they run
// in turn, on one set of plans. runtime/stream_pool.h describes each call. Internal.
#pragma once

#include <unordered_map>

#include "revenant/runtime/batch_layout.h"
#include "revenant/runtime/model.h"
#include "revenant/runtime/stream_pool.h"
#include "revenant/runtime/streamer.h"

namespace revenant::runtime {

class LivePool {
 public:
  LivePool(Model model, const std::vector<InputSpec>& inputs);

  void open(StreamId id) { streams_.emplace(id, streamer_.open()); }
  void close(StreamId id);
  size_t size() const { return streams_.size(); }
  size_t max_batch() const { return batch_.most; }
  const std::string& why_in_turn() const { return why_in_turn_; }
  size_t bytes_per_stream() const;

  Status step(std::span<const StreamId> ids, std::span<const InputBuffer> inputs,
              std::span<const OutputBuffer> outputs) noexcept;
  Ints output_sizes(size_t output) const;
  Tensors finish(StreamId id) { return streamer_.finish(get(id), false); }
  Status reset(StreamId id) noexcept;
  std::string_view last_error() const noexcept { return errors_.message(); }

  // Throws unless the stream is open.
  StreamState& get(StreamId id);

 private:
  struct Batch {
    std::vector<InputSpec> single;  // One stream's inputs.
    std::vector<std::optional<size_t>> input_axes;
    std::optional<Dim> declared;  // The program's symbol for it.
    size_t most = 0;
  };

  static Batch read_batch(const StagedModel& model, const std::vector<InputSpec>& inputs);
  BatchLayout output_layout(size_t output) const;
  Status list(std::span<const StreamId> ids);
  bool take_turn(size_t member, std::span<const InputBuffer> inputs);

  Model model_;
  std::unique_ptr<Queue> queue_;
  StepErrors errors_;
  Batch batch_;
  Streamer streamer_;
  std::string why_in_turn_ = "each stream of a streaming program is at a place of its own";
  std::vector<BatchLayout> inputs_;
  std::vector<BatchLayout> outputs_;
  Ints output_frames_;
  std::unordered_map<StreamId, StreamState> streams_;
  std::vector<StreamState*> listed_;
  size_t stepped_ = 0;
  // One stream's part of each input and output.
  std::vector<std::vector<std::byte>> parts_;
  std::vector<InputBuffer> turn_inputs_;
};

}  // namespace revenant::runtime
