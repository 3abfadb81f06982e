// Running nodes one by one through dispatch. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/graph/loops.h"
#include "revenant/graph/schedule.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/budget.h"

namespace revenant::runtime {

// The values of one call.
class Evaluator {
 public:
  Evaluator(const graph::Graph& graph, graph::Binder binder, const Budget& budget);

  const Tensor& get(ValueId id) const { return values_[static_cast<size_t>(id)]; }
  void set(ValueId id, Tensor tensor);
  // A dense copy of a value on the graph's device, which shares nothing.
  Tensor copy_out(ValueId id);

  // If `labelled` is given, copies of the values that have labels are appended to it.
  void run(const graph::Schedule& schedule, NamedTensors* labelled = nullptr);

  struct NodeTime {
    double seconds = 0;
    std::string result;  // Such as "float32[1, 16]".
  };
  // run(), which also adds each node's time to its entry. There is one for each of the schedule's.
  void profile(const graph::Schedule& schedule, std::span<NodeTime> times);

 private:
  Tensors get(std::span<const ValueId> ids) const;
  void run_node(const graph::Node& node);
  Tensors run_op(const graph::Node& node);
  Tensors run_block(const graph::Block& block, Tensors inputs);
  Tensors run_loop(const graph::Node& node);
  int64_t trip_count(const graph::LoopLayout& layout, const Tensors& operands);
  Tensor empty_stack(const graph::Block& block, ValueId item, const Tensors& sample_inputs);
  void charge(const Dim& bytes);

  const graph::Graph& graph_;
  graph::Binder binder_;
  Budget budget_;
  Tensors values_;
  std::vector<int64_t> charged_;  // For each value, the bytes that making it took.
  int64_t live_bytes_ = 0;
  int64_t iterations_ = 0;
};

}  // namespace revenant::runtime
