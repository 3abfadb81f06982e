// Where each signal's frames are made, and how a stage reads them. Internal.
#pragma once

#include <deque>
#include <map>
#include <span>

#include "revenant/graph/streaming/stage_set.h"

namespace revenant::graph::streaming {

// A stage, and how many frames of some signal it has for each tick.
struct Site {
  size_t stage = 0;
  int64_t frames_per_tick = 1;
};

// What a node needs of one operand: for its frame i, `extent` frames from start + i * stride.
struct Reading {
  ValueId value = kAbsent;
  int64_t start = 0;
  int64_t stride = 1;
  int64_t extent = 1;
};

// Slices and padding compute nothing. They are kept as views of a track, the frames that a stage
// makes, until some node reads them.
class Tracks {
 public:
  // Keeps references to all three.
  Tracks(Offline& offline, const Passages& passages, StageSet& stages)
      : offline_(offline), passages_(passages), stages_(stages) {}

  // Each gives `value` its frames. add_input() gives their queue.
  size_t add_input(ValueId value);
  void add(ValueId value, const Site& site, Term frames);
  void add_view(ValueId value, const Reading& of);
  // The frames of `of` in a queue of their own, for the caller to give a head and a tail.
  size_t add_queued(ValueId value, ValueId of);

  // The stage that can make `result` from these readings in step with all else that it makes, with
  // no frame later than it need be; or else a new one. Each window gives `factor` frames.
  Site site_for(std::span<const Reading> readings, ValueId result, int64_t factor = 1);
  Site new_site(std::span<const Reading> readings);
  // A stage with exactly as many frames as `value` is sure to have.
  Site site_of_length(ValueId value);

  // The frames that one run at `site` needs, laid out as the value is.
  Term read(const Site& site, const Reading& reading);
  // `count` frames from `start`, in a stage that runs once.
  Term read_once(size_t stage, ValueId value, const Dim& start, int64_t count);
  // Where the frames of `value` can be read one after another.
  Port port_of(ValueId value);

  // A block of `value` with time as its first axis.
  Term time_first(Term block, ValueId value, size_t stage, const Dim& frames);
  // The sizes of a block of `value`.
  Shape block_sizes(ValueId value, const Dim& frames);

  // Makes the stages write the tracks that have queues.
  void write_queues();

 private:
  struct Track {
    Site site;
    ValueId value = kAbsent;  // One whose layout it has.
    Term frames = {};
    std::optional<size_t> queue = std::nullopt;
    Term with_history = {};  // With time first. Only if its own stage looks back.
  };
  struct View {
    size_t track = 0;
    int64_t start = 0;
    int64_t stride = 1;
  };

  std::optional<Site> site_in_step(std::span<const Reading> readings, ValueId result,
                                   int64_t factor);
  View view_of(ValueId value);
  // In the frames of the track's queue.
  Reading on_track(const Reading& reading);
  size_t plain_track(ValueId value);
  size_t queue_of(Track& track);
  TensorMeta frames_meta(ValueId value, const Dim& frames);
  Term as_laid_out(Term frames, ValueId value, size_t stage, const Dim& count);
  Term with_history(Track& track);

  Offline& offline_;
  const Passages& passages_;
  StageSet& stages_;
  std::deque<Track> tracks_;
  std::map<ValueId, View> views_;
};

}  // namespace revenant::graph::streaming
