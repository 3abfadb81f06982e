// The ranks that hold for every call. Internal.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// By value. Nothing where the rank is unknown, or may differ from call to call.
using Ranks = std::vector<std::optional<int64_t>>;

// Inference guesses where a size is symbolic: that it is not 1, say, or that it equals another.
// These are the ranks that rest on no such guess.
Ranks certain_ranks(Graph graph);

}  // namespace revenant::graph
