#include "revenant/graph/builder.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::graph {

ValueId Builder::declare(Value value) {
  graph_.values.push_back(std::move(value));
  return static_cast<ValueId>(graph_.values.size() - 1);
}

ValueId Builder::input(std::string name, Value value) {
  const ValueId id = declare(std::move(value));
  graph_.inputs.push_back({std::move(name), id});
  return id;
}

void Builder::output(std::string name, ValueId value) {
  graph_.outputs.push_back({std::move(name), value});
}

ValueId Builder::weight(Tensor tensor, Weight::Kind kind, std::vector<std::string> names) {
  const ValueId id = declare({tensor.dtype(), tensor.sizes()});
  graph_.weights.push_back({id, kind, std::move(names), std::move(tensor)});
  return id;
}

ValueId Builder::scalar(double value, DType dtype) {
  const RealMode real;
  return constant(as_tensor(value, dtype));
}

ValueIds Builder::add_many(const Op& op, ValueIds operands, size_t result_count) {
  while (!operands.empty() && operands.back() == kAbsent) operands.pop_back();
  std::vector<DType> dtypes;
  for (const ValueId id : operands) dtypes.push_back(id == kAbsent ? kFloat32 : dtype(id));
  std::vector<Value> results;
  for (size_t i = 0; i < result_count; ++i) results.push_back({op.result_dtype(dtypes, i)});
  return add_node(op, std::move(operands), std::move(results));
}

ValueIds Builder::add_node(const Op& op, ValueIds operands, std::vector<Value> results,
                           std::vector<Block> blocks) {
  ValueIds ids;
  for (Value& result : results) ids.push_back(declare(std::move(result)));
  std::vector<Node>& nodes = open_block_ != nullptr ? open_block_->nodes : graph_.nodes;
  nodes.push_back({op, std::move(operands), ids, std::move(blocks), origin_});
  return ids;
}

Block Builder::block(absl::FunctionRef<void(Block&)> body) {
  Block block;
  const absl::Cleanup close = [this, outer = std::exchange(open_block_, &block), origin = origin_] {
    open_block_ = outer;
    origin_ = origin;
  };
  body(block);
  return block;
}

}  // namespace revenant::graph
