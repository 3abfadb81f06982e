// Planning an op as its decomposition, now that its operands' sizes are known.
#pragma once

#include "revenant/runtime/plan/replay.h"

namespace revenant::plan {

// Whether the node has such a decomposition, and the backend has no kernel for it.
bool needs_spelling(Replay& replay, const graph::Node& node);

// Defines the node's results, or tells why one of its parts has no plan. Its rule must have
// accepted its operands.
Outcome spell_out(Replay& replay, const graph::Node& node);

}  // namespace revenant::plan
