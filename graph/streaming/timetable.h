// How far a pipeline has got after so many input frames. It does not depend on how they were cut
// into blocks. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/graph/streaming/pipeline.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant::graph::streaming {

struct Moment {
  int64_t frames = 0;
  bool has_ended = false;
  std::span<const int64_t> ticks;  // By stage.
};

// The most that one block, or the end of a signal, can need.
struct Room {
  Ints queue_frames;
  Ints kept_frames;  // Those that stay in a queue between blocks.
  Ints stage_ticks;
  Ints output_frames;
};

// One thread at a time.
class Timetable {
 public:
  // Keeps a reference to the pipeline.
  explicit Timetable(const Pipeline& pipeline);

  // The most input frames by which an output is ever behind the input.
  int64_t lookahead() const { return lookahead_; }
  Room room(int64_t block) const;

  // The methods below are real-time.

  // Fills in `ticks`.
  Moment at(int64_t frames, bool has_ended, std::span<int64_t> ticks) const;
  int64_t evaluate(const Dim& size, int64_t frames) const;

  // Each gives a place among a queue's frames. Past the last that was written:
  int64_t end(size_t queue, const Moment& now) const;
  // The first that will be needed, if each output has given `delivered` frames:
  int64_t oldest(size_t queue, const Moment& now, std::span<const int64_t> delivered) const;

  // Each counts an output's frames from the first. Those of the warm-up:
  int64_t skipped(size_t output) const;
  // Those that can be given:
  int64_t ready(size_t output, const Moment& now) const;
  // Those that are due at a steady delay of lookahead(). Negative at first.
  int64_t due(size_t output, int64_t frames) const;

  // Whether every stage has done all that the ended signal needs.
  bool is_complete(const Moment& now) const;

 private:
  struct Reader {
    size_t stage;
    const Port* port;
  };

  int64_t written(const Queue& queue, const Moment& now) const;
  int64_t readable(const Queue& queue, const Moment& now) const;
  int64_t ticks_of(size_t stage, const Moment& now) const;
  bool is_steady(int64_t frames, int64_t cycle) const;
  void find_horizon();
  void find_lookahead();

  const Pipeline& pipeline_;
  std::vector<std::vector<Reader>> readers_;     // By queue.
  std::vector<std::vector<const Port*>> waits_;  // By stage: the inputs that decide its ticks.
  mutable symbolic::Bindings bindings_;
  int64_t horizon_ = 0;  // After so many frames, all that happens has happened before.
  int64_t lookahead_ = 0;
};

}  // namespace revenant::graph::streaming
