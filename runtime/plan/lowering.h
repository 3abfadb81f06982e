// Turning a node into the calls that move or compute its data.
#pragma once

#include <vector>

#include "revenant/runtime/plan/placement.h"

namespace revenant::plan {

class Lowering {
 public:
  Lowering(Draft& draft, Knowledge& knowledge, Placement& placement)
      : draft_(draft), knowledge_(knowledge), placement_(placement) {}

  // Defines the node's results, of which `results` is what folding found. A result that is known,
  // or is a view, needs no call.
  void lower(const graph::Node& node, std::vector<graph::Fact> results);

 private:
  void define_without_call(const graph::Node& node, ValueId id, graph::Fact fact);
  void add_moves(const graph::Node& node, const Moves& moves, const TensorMeta& result);
  bool lower_regular_indexing(const graph::Node& node, const TensorMeta& result);
  void add_kernel(const graph::Node& node, const std::vector<graph::Fact>& results);

  Draft& draft_;
  Knowledge& knowledge_;
  Placement& placement_;
};

}  // namespace revenant::plan
