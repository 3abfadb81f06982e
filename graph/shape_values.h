// Which values are sizes, and which are data. Internal.
#pragma once

#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// The dtypes of sizes, axes, counts and conditions. A narrower integer is always data.
constexpr bool is_size_dtype(DType dtype) {
  return dtype == kInt64 || dtype == kInt32 || dtype == kBool;
}

// Whether arithmetic on a value like this is best left on the CPU, whatever the device, because a
// size may be computed from it. For callers that see one node at a time.
bool may_be_sizes(const TensorMeta& meta);

// The values that the CPU must know, found by following what reads them.
class ShapeValues {
 public:
  explicit ShapeValues(const Graph& graph);

  // Whether a size, a branch or a trip count is computed from it.
  bool decides_shapes(ValueId id) const { return use_of(id).decides_shapes; }
  // The same; or a kernel reads it in host memory, as recurrent layers read sequence lengths.
  bool is_read_on_host(ValueId id) const { return use_of(id).is_read_on_host; }

 private:
  struct Use {
    bool decides_shapes = false;
    bool is_read_on_host = false;
  };

  // The values that a planner adds to the graph's count as data.
  Use use_of(ValueId id) const {
    return static_cast<size_t>(id) < uses_.size() ? uses_[static_cast<size_t>(id)] : Use();
  }
  void follow(const Graph& graph, const std::vector<Node>& nodes);
  void mark(const Graph& graph, ValueId id, Use use);

  std::vector<Use> uses_;
};

}  // namespace revenant::graph
