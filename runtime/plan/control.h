// Planning nodes that have blocks. A decided branch is inlined. The rest become calls, whose bodies
// are routines of their own:
//
//   kIf    (condition, captured...) -> results
//   kLoop  (the node's operands..., captured...) -> (the node's results..., spares...)
//
// A body's slots are its block's inputs, the captured values, then its block's outputs. Each
// carried value alternates between its result and its spare.
#pragma once

#include "revenant/runtime/plan/replay.h"

namespace revenant::plan {

// The branch that the node takes, if it is an If whose condition is known; otherwise null.
const graph::Block* decided_branch(Knowledge& knowledge, const graph::Node& node);

// Replays the branch in the node's place. Gives what Replay::run() gives.
Outcome inline_branch(Replay& replay, const graph::Node& node, const graph::Block& branch);

// Adds the call for an If, a Loop or a Scan, or tells why it is left to the interpreter.
Outcome plan_control(Replay& replay, const graph::Node& node);

}  // namespace revenant::plan
