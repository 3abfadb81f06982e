#include "revenant/graph/schedule.h"

namespace revenant::graph {

Schedule::Schedule(const Graph& graph, const std::vector<Node>& nodes, const ValueIds& kept)
    : entries_(nodes.size()) {
  std::vector<bool> is_needed_later(graph.values.size());
  for (const ValueId id : kept) is_needed_later[static_cast<size_t>(id)] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    const Node& node = nodes[i];
    entries_[i].node = &node;
    for (const ValueIds& ids : {node.results, node.operands, captured_values(node)}) {
      for (const ValueId id : ids) {
        if (id == kAbsent || is_needed_later[static_cast<size_t>(id)]) continue;
        is_needed_later[static_cast<size_t>(id)] = true;
        entries_[i].dropped_after.push_back(id);
      }
    }
  }
}

}  // namespace revenant::graph
