// What a graph pass reads, and what it gives back. Internal.
#pragma once

#include <cstdint>
#include <optional>

#include "revenant/graph/builder.h"

namespace revenant::graph {

// A graph while a pass goes through it, with the patches for earlier nodes already applied.
// It tells no sizes: a pass must be right for every call that the graph accepts.
class GraphView {
 public:
  virtual ~GraphView() = default;

  virtual DType dtype(ValueId value) const = 0;
  // The value on the CPU, if nothing can change it; otherwise undefined. Parameters can be replaced
  // by name, so they count only after freeze_weights().
  virtual Tensor constant(ValueId value) const = 0;
  // The node that makes `value`. Null for an input or a weight, and for a node in another block.
  virtual const Node* producer(ValueId value) const = 0;
  // How often nodes, blocks and the caller read it.
  virtual size_t reader_count(ValueId value) const = 0;
  // The number of its axes, if every call gives it the same. Asking costs a pass over the graph.
  virtual std::optional<int64_t> rank(ValueId value) const = 0;
  // Differs from block to block.
  virtual size_t block_number() const = 0;
};

// A small graph that takes the place of one node. Its values have their own numbers.
struct Patch {
  Builder builder;
  ValueIds taps;     // For each of the patch's inputs, the value of the graph that it stands for.
  ValueIds results;  // For each of the node's results, the patch's value that replaces it.

  // Makes a value of the graph an input of the patch. kAbsent stays so.
  ValueId tap(const GraphView& graph, ValueId value) {
    if (value == kAbsent) return kAbsent;
    taps.push_back(value);
    return builder.input({}, {graph.dtype(value)});
  }

  // Replaces the node's results by values that the graph already has.
  static Patch reusing(const GraphView& graph, const ValueIds& values) {
    Patch patch;
    for (const ValueId value : values) patch.results.push_back(patch.tap(graph, value));
    return patch;
  }
};

}  // namespace revenant::graph
