// Replays a graph on metadata, for one signature, and writes down the calls that touch data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "revenant/graph/facts.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/plan/draft.h"
#include "revenant/runtime/plan/length_functions.h"
#include "revenant/runtime/plan/obstacle.h"

namespace revenant::plan {

// What planning knows of a value.
struct Known {
  graph::Fact fact = {};
  size_t buffer = Ref::kAbsent;  // Absent for a constant, and for values that are only symbolic.
  bool is_deferred = false;      // Its sizes depend on data, so the interpreter computes it.
  // Set if it follows from the length alone, though `fact` does not say how.
  std::optional<LengthFunctions::Id> function = std::nullopt;
};

// Nothing if the node was planned.
using Outcome = std::optional<Obstacle>;

// What a replay shares with those of the blocks inside it.
struct ReplayState {
  graph::Binder binder;
  std::vector<Known> known;
  const std::vector<bool>& decides;  // By value: whether a size or a branch is computed from it.
  LengthFunctions length_functions = {};

  Known& at(ValueId id) { return known[static_cast<size_t>(id)]; }
};

class Replay {
 public:
  Replay(Context& context, ReplayState& state) : draft_(context), state_(state) {}

  // A dense input, in the next slot.
  Known add_input(DType dtype, const Shape& sizes, bool on_host = false);
  // Copies a value to a dense output, in the next slot.
  void add_output(ValueId id);
  void run(const std::vector<graph::Node>& nodes);
  // Runs the passes.
  std::shared_ptr<const Routine> finish();

  // The nodes that are left to the interpreter, in order.
  std::vector<graph::Node>& deferred() { return deferred_; }
  // What stopped the first of them.
  const Outcome& first_obstacle() const { return first_obstacle_; }

 private:
  // The branches or the body of a node, planned as routines of their own.
  struct Body {
    std::shared_ptr<const Routine> routine;
    std::vector<graph::Fact> outputs;
    Outcome obstacle;  // If there is one, the rest is empty.
  };

  Outcome plan_op(const graph::Node& node);
  Outcome check_sizes_are_known(const graph::Node& node);
  bool pin_host_operand(const graph::Node& node);
  void add_op(const graph::Node& node, std::vector<graph::Fact> results);
  std::optional<size_t> note_length_function(const graph::Node& node,
                                             const std::vector<graph::Fact>& results);
  void tabulate_if_decisive(ValueId id);
  std::vector<graph::Fact> apply(const Op& op, std::span<const graph::Fact* const> operands);
  bool try_indexed(const graph::Node& node, const TensorMeta& result);
  void add_moves(const graph::Node& node, const Moves& moves, const Ref& result);
  void add_kernel(const graph::Node& node, const std::vector<graph::Fact>& results);
  void define(ValueId id, const Ref& ref);
  void defer(graph::Node node);
  // The value in memory: on the host, or on the plan's device.
  Ref locate(ValueId id, bool on_host = false);
  size_t buffer_of(Known& known);

  Outcome plan_control(const graph::Node& node);
  void inline_branch(const graph::Node& node, const graph::Block& branch);
  Body plan_block(const graph::Node& node, const graph::Block& block, const Metas& inputs,
                  const ValueIds& captured, bool assumes_condition = false);
  ValueIds captured_in_memory(const graph::Node& node);
  Outcome plan_if(const graph::Node& node);
  Outcome plan_loop(const graph::Node& node);
  Outcome plan_scan(const graph::Node& node);
  Outcome add_loop(const graph::Node& node, Call call, const Body& body,
                   const std::optional<Dim>& length, const ValueIds& captured);

  Draft draft_;
  ReplayState& state_;
  std::vector<graph::Node> deferred_;
  Outcome first_obstacle_;
  std::map<size_t, size_t> transferred_;  // Each buffer's twin on the other side.
  size_t slot_count_ = 0;
};

}  // namespace revenant::plan
