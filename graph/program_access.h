// Between a Program and its graph. Internal.
#pragma once

#include <memory>
#include <utility>

#include "revenant/graph/graph.h"
#include "revenant/graph/program.h"

namespace revenant {

struct ProgramAccess {
  static Program make(graph::Graph graph) { return Program(std::move(graph)); }
  static const std::shared_ptr<const graph::Graph>& graph(const Program& program) {
    return program.graph_;
  }
};

// Throws unless the graph is well formed.
inline Program make_program(graph::Graph graph) { return ProgramAccess::make(std::move(graph)); }

// Valid while the program, or a copy of it, lives.
inline const graph::Graph& graph_of(const Program& program) {
  return *ProgramAccess::graph(program);
}

}  // namespace revenant
