// Applying a pass's patches to a graph. Internal.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "revenant/graph/patch.h"

namespace revenant::graph {

// A pass is shown each node, and gives a patch for it, or nothing to leave it as it is.
using Pass = absl::FunctionRef<std::optional<Patch>(const GraphView& graph, const Node& node)>;

// Shows `pass` the nodes in order, those of a block before the node that owns it, applies its
// patches, and drops what they leave unused. Takes linear time. False if there was no patch.
bool rewrite(Graph& graph, Pass pass);

// Tests set this, to check the graph after every rewrite().
inline void (*after_each_pass)(const Graph& graph) = nullptr;

}  // namespace revenant::graph
