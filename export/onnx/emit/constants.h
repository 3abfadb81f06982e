// The values of a graph that follow from its weights alone. Internal.
#pragma once

#include <unordered_map>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::onnx {

class Constants {
 public:
  explicit Constants(const graph::Graph& graph);

  // The value on the CPU, if it is a weight or a rearrangement of weights; otherwise undefined.
  Tensor find(ValueId value) { return find(value, 0); }

 private:
  Tensor find(ValueId value, int depth);
  Tensors evaluate(const graph::Node& node, int depth);

  std::unordered_map<ValueId, const graph::Node*> producers_;
  std::unordered_map<ValueId, Tensor> known_;
};

}  // namespace revenant::onnx
