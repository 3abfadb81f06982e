// The order in which a graph's nodes can run. Internal.
#pragma once

#include <string>
#include <vector>

#include "revenant/export/onnx/format/model.h"

namespace revenant::onnx {

// Each node after those that it reads from, and otherwise in the file's order. Throws for a cycle.
std::vector<const NodeDef*> execution_order(const GraphDef& graph);

// "Gather 'name'". A node with no name goes by its first output.
std::string describe(const NodeDef& node);

}  // namespace revenant::onnx
