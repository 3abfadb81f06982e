#pragma once

#include <string>

namespace revenant::plan {

// Why a node cannot be planned, and is left to the interpreter.
struct Obstacle {
  std::string reason;  // A clause that names the node.
  // A block does not accept these sizes, as when a signal is shorter than a kernel. Others may do.
  bool is_wrong_size = false;
};

}  // namespace revenant::plan
