// A graph's symbols: where they are read, and binding them to a call's sizes. Internal.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// The symbols that running needs values for: those in guards and in lists of sizes.
std::vector<symbolic::Symbol> symbols_read(const Graph& graph);
bool uses_fresh_symbols(const Graph& graph);

// Checks one call against a graph's declarations and guards. Every failure is a kGuard error that
// names the input, what was expected and what came. The call's sizes may be symbolic themselves;
// what cannot be proved of them is recorded in the current GuardScope.
class Binder {
 public:
  // Keeps a reference to the graph.
  explicit Binder(const Graph& graph) : graph_(&graph) {}

  // Checks the dtype, rank and sizes of an input or a state, as `role` says, and binds its symbols.
  void bind(std::string_view role, const std::string& name, ValueId value, DType dtype,
            const Shape& sizes);
  // Binds the sizes that only running could tell, from a result of a node with blocks.
  void bind_result(ValueId value, const Shape& sizes);
  // Checks each derived size and each guard whose symbols are bound.
  void check() const;

  bool is_bound(const Dim& dim) const;
  // `dim` with its bound symbols replaced.
  Dim resolve(const Dim& dim) const;
  Shape resolve(const Shape& dims) const;

 private:
  // Where a size came from.
  struct Place {
    std::string_view role;
    const std::string* name = nullptr;
    size_t axis = 0;
  };
  struct Binding {
    Dim size;
    Place place;
  };

  static std::string describe(const Place& place);
  std::string describe_symbols(std::initializer_list<Dim> dims) const;
  void bind_symbol(const symbolic::Symbol& symbol, const Dim& size, const Place& place);

  const Graph* graph_;
  std::map<std::string, Binding> bindings_;
  std::vector<std::pair<Dim, Binding>> derived_;  // Declared expressions, and what came for them.
};

// Replaces the symbols that `binder` has bound, throughout the graph.
void substitute(Graph& graph, const Binder& binder);

}  // namespace revenant::graph
