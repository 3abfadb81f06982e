// What an offline graph becomes for streaming: stages that hand frames on through queues. Internal.
//
// A stage runs as many ticks as its queues have frames for, so each frame is computed as soon as it
// can be, and once. Padding is frames that a stage writes to the start or the end of a queue.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "revenant/graph/graph.h"
#include "revenant/graph/streaming/time_symbol.h"

namespace revenant::graph::streaming {

// Sizes below may hold the inputs' symbols. In a stage's graph, the symbol of time counts the ticks
// of one run. Elsewhere it is the number of input frames so far.

// Frames, with time as the first axis: `prefix` from the head stage, then those of the writer, then
// `suffix` from the tail stage.
struct Queue {
  TensorMeta frame;
  std::optional<size_t> writer = std::nullopt;  // None for an input.
  int64_t frames_per_tick = 1;
  std::optional<size_t> head = std::nullopt;
  int64_t prefix = 0;
  std::optional<size_t> tail = std::nullopt;
  int64_t suffix = 0;
  // With a tail: the writer's frames that count. Any more are overwritten.
  Dim length = 0;
};

// Where an input or an output of a stage lies.
struct Port {
  enum class Kind : uint8_t {
    kFrames,    // In a queue. Tick t has `extent` frames from start + t * stride.
    kHistory,   // The `extent` frames before those that this run adds to its own queue.
    kCell,      // One value, which stays.
    kNextCell,  // A cell's value for the next run.
  };

  Kind kind = Kind::kFrames;
  size_t index = 0;  // Of the queue or the cell.
  Dim start = 0;
  int64_t stride = 1;
  int64_t extent = 1;

  bool is_queue() const { return kind == Kind::kFrames || kind == Kind::kHistory; }
};

struct Stage {
  enum class When : uint8_t { kRepeatedly, kOnce, kAtEnd };

  When when = When::kRepeatedly;
  // Its first input is empty, with the sizes [0, ticks, the other symbols...]. `inputs` has the
  // rest. An output that starts with a history lies where that input does.
  Graph graph = {};
  std::vector<Port> inputs = {};
  std::vector<Port> outputs = {};
  std::vector<size_t> after = {};           // The stages that fill its cells.
  std::optional<Dim> limit = std::nullopt;  // The most ticks.
  Rate rate = {};                           // Of its ticks.
  std::string cause = {};                   // The node for which it was begun.
};

// An input or an output of the program: frames in a queue, or a cell.
struct Terminal {
  Port port;
  TensorMeta meta;  // As offline.
  std::optional<size_t> axis = std::nullopt;
  Rate rate = {};
};

struct Pipeline {
  // Runs first, and makes what follows from no frame, such as initial states.
  static constexpr size_t kStartStage = 0;
  // Has a tick for each input frame.
  static constexpr size_t kRootStage = 1;

  Time time;
  std::vector<Stage> stages = {};  // Each reads only what earlier ones, or it itself, wrote.
  std::vector<Queue> queues = {};
  Metas cells = {};
  std::vector<Terminal> inputs = {};
  std::vector<Terminal> outputs = {};
  std::vector<symbolic::Guard> guards = {};  // On the whole signal's length.
  int64_t longest = INT64_MAX;
  int64_t hop = 1;
  int64_t warm_up = 0;  // A multiple of the hop.
};

// The pipeline of a graph that is marked as streaming. Throws, with the node and the reason, if it
// needs the whole signal.
Pipeline convert(const Graph& graph);

// An ordinary graph with states, whose every call gives the frames of its block. Throws, with the
// reason, if streaming `graph` takes more than that.
Graph single_step(const Graph& graph);

}  // namespace revenant::graph::streaming
