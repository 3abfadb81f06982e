// Making a graph, node by node. The tracer, the importers and the passes all use it. Internal.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "revenant/graph/graph.h"
#include "revenant/tensor/composer.h"

namespace revenant::graph {

// It checks little: verify() does, when the graph becomes a Program.
class Builder final : public Composer {
 public:
  // The graph so far. Its interface, guards and metadata may be edited directly.
  Graph& graph() { return graph_; }
  const Graph& graph() const { return graph_; }
  // Gives the graph away. The builder is of no use afterwards.
  Graph finish() { return std::move(graph_); }

  // What messages call the nodes that follow, such as a module's path.
  void set_origin(std::string origin) { origin_ = std::move(origin); }

  ValueId input(std::string name, Value value);
  void output(std::string name, ValueId value);
  ValueId weight(Tensor tensor, Weight::Kind kind, std::vector<std::string> names = {});
  ValueId constant(Tensor tensor) { return weight(std::move(tensor), Weight::Kind::kConstant); }
  // A value that no node makes. The caller must make it an input, a state or a block's input.
  ValueId declare(Value value);

  DType dtype(ValueId value) const override { return graph_.value(value).dtype; }
  ValueId scalar(double value, DType dtype) override;
  // The results get their dtypes from the op, and no sizes.
  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override;
  // For a caller that knows the results, as it must for a node with blocks.
  ValueIds add_node(const Op& op, ValueIds operands, std::vector<Value> results,
                    std::vector<Block> blocks = {});

  // The nodes that `body` adds, as a block. `body` fills in the block's inputs and outputs.
  Block block(absl::FunctionRef<void(Block&)> body);

 private:
  Graph graph_;
  std::string origin_;
  Block* open_block_ = nullptr;
};

}  // namespace revenant::graph
