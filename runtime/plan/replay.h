// Goes through a graph's nodes for one signature, and drafts the calls that touch data. Each node
// is folded, then lowered. One that cannot be is left to the interpreter, with all that follows
// from it.
#pragma once

#include <memory>
#include <vector>

#include "revenant/runtime/plan/folding.h"
#include "revenant/runtime/plan/lowering.h"
#include "revenant/runtime/plan/obstacle.h"
#include "revenant/runtime/plan/placement.h"

namespace revenant::plan {

class Replay {
 public:
  Replay(Context& context, Knowledge& shared) : draft(context), knowledge(shared) {}
  Replay(const Replay&) = delete;
  Replay& operator=(const Replay&) = delete;

  // Stops at a node that is invalid at these sizes, and tells why. Deferring a node is no failure.
  Outcome run(const std::vector<graph::Node>& nodes);
  // Plans a node without blocks, none of whose operands is deferred.
  Outcome plan_op(const graph::Node& node);
  // Leaves a node to the interpreter.
  void defer(graph::Node node);
  // Runs the passes, and prepares the kernels.
  std::shared_ptr<const Routine> finish(std::span<const Overlay> overlays = {});

  Draft draft;
  Knowledge& knowledge;
  Placement placement{draft, knowledge};
  std::vector<graph::Node> deferred;  // In order.
  Outcome why_deferred;               // Of the first of them.

 private:
  Outcome plan_node(const graph::Node& node);
  void defer_because(const graph::Node& node, Obstacle obstacle);

  Folding folding_{draft, knowledge};
  Lowering lowering_{draft, knowledge, placement};
};

}  // namespace revenant::plan
