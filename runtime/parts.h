// The engine's parts that only some models need: ops with their kernels, and passes. Internal.
//
// Whatever can bring in any model, such as load() or trace(), calls link_all(). The code that
// revenant_model generates calls only the link functions that needed_by() named at build time, so
// the linker drops the rest. See base/linking.h.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::parts {

struct Part {
  std::string_view function;  // The name of `link`, in this namespace.
  void (*link)();
  bool (*is_needed)(const graph::Graph& graph);
};

std::span<const Part> all();
void link_all();

// The parts that it takes to load the graph, to edit its inputs and weights, and to run it in any
// way, at any sizes. Call link_all() first.
std::vector<const Part*> needed_by(const graph::Graph& graph);

}  // namespace revenant::parts
