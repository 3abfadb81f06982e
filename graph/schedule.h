// The order in which nodes run, and when each value can be dropped. Internal.
#pragma once

#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

class Schedule {
 public:
  struct Entry {
    const Node* node = nullptr;
    ValueIds dropped_after = {};  // What no later node reads.
  };

  // Keeps pointers to the nodes. `kept` are needed after the last one.
  Schedule(const Graph& graph, const std::vector<Node>& nodes, const ValueIds& kept);
  // The whole graph.
  explicit Schedule(const Graph& graph) : Schedule(graph, graph.nodes, live_out(graph)) {}

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
};

}  // namespace revenant::graph
