// Working out a node's results as far as one signature tells them: their sizes always, and their
// values where those follow from sizes and constants.
#pragma once

#include <vector>

#include "revenant/runtime/plan/knowledge.h"
#include "revenant/runtime/plan/obstacle.h"

namespace revenant::plan {

class Folding {
 public:
  Folding(Draft& draft, Knowledge& knowledge) : draft_(draft), knowledge_(knowledge) {}

  // Fills in `results`, or tells why even their sizes cannot be known.
  Outcome fold(const graph::Node& node, std::vector<graph::Fact>& results);

  // Call it once the node's results are defined. If they follow from the length alone, as after
  // arithmetic in floats, and a size is computed from them, it makes them known by a table.
  void tabulate(const graph::Node& node);

 private:
  Outcome check_lists_are_known(const graph::Node& node);
  void pin_numbers(const graph::Node& node);
  std::vector<graph::Fact> apply(const graph::Node& node);

  Draft& draft_;
  Knowledge& knowledge_;
};

}  // namespace revenant::plan
