// Following time through a graph by its ops' axis rules. Internal.
#pragma once

#include <vector>

#include "revenant/graph/streaming/offline.h"

namespace revenant::graph::streaming {

// Where a value keeps its frames. The axis has outer * length * inner places: time may be folded
// into a batch.
struct Timeline {
  size_t axis = 0;
  Dim length = 0;
  Rate rate = {};
  Dim outer = 1;
  Dim inner = 1;

  bool is_folded() const { return !outer.same_as(1) || !inner.same_as(1); }
  // The axis's size for a block of so many frames.
  Dim places(const Dim& frames) const { return outer * frames * inner; }
};

// What a value is to a stream.
struct Role {
  enum class Kind : uint8_t {
    kFixed,    // It does not depend on the signal.
    kHead,     // It follows from the first few frames.
    kTail,     // It is known when the signal ends.
    kUniform,  // It is as long as a signal, but the same at every frame.
    kSignal,
  };

  Kind kind = Kind::kFixed;
  Timeline line = {};
  bool waits = false;  // A uniform value that repeats a head.
  bool is_used = false;
  // The frames at its end that nothing reads, whatever the length.
  int64_t unread = INT32_MAX;

  bool has_frames() const { return kind == Kind::kUniform || kind == Kind::kSignal; }
};

// How time passes through a node.
struct Passage {
  enum class Kind : uint8_t {
    kNone,     // Its results are fixed, a head, a tail or uniform.
    kCount,    // It numbers the frames.
    kEach,     // Frame by frame.
    kWindow,   // Frame i is made from `window` of operand 0.
    kRegroup,  // Each `window.stride` frames become `factor` frames.
    kExcerpt,  // The first or last few frames, at `window`.
    kJoin,     // Operand `signal` gets frames before and after it.
    kScan,     // Frame by frame, with a state.
  };

  Kind kind = Kind::kNone;
  AxisWindow window = {};
  int64_t factor = 1;
  size_t signal = 0;
};

struct Passages {
  std::vector<Role> roles;     // By value.
  std::vector<Passage> nodes;  // In the graph's order.
  int64_t hop = 1;

  Role& role(ValueId value) { return roles[static_cast<size_t>(value)]; }
  const Role& role(ValueId value) const { return roles[static_cast<size_t>(value)]; }
};

// Throws at the first node that needs the whole signal. The graph must have been spelled out.
Passages find_passages(Offline& offline);

// Fills in each role's `unread`. Padding that nothing reads need not be waited for.
void count_unread_frames(Offline& offline, Passages& passages);

// The frames that the operands of a join have, from `first` to just before `end`.
int64_t joined_frames(Offline& offline, const Node& node, size_t axis, size_t first, size_t end);

}  // namespace revenant::graph::streaming
