// Running nodes one by one through dispatch. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/graph/graph.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/budget.h"

namespace revenant::runtime {

// Some of a graph's nodes, in order, with when each value can be dropped.
class Schedule {
 public:
  // Keeps pointers to the nodes. `kept` are needed after the last one.
  Schedule(const graph::Graph& graph, std::vector<const graph::Node*> nodes,
           const graph::ValueIds& kept);
  // The whole graph.
  explicit Schedule(const graph::Graph& graph);

 private:
  friend class Evaluator;

  std::vector<const graph::Node*> nodes_;
  std::vector<graph::ValueIds> dropped_after_;
};

// The values of one call.
class Evaluator {
 public:
  Evaluator(const graph::Graph& graph, graph::Binder binder, const Budget& budget);

  const Tensor& get(graph::ValueId id) const { return values_[static_cast<size_t>(id)]; }
  void set(graph::ValueId id, Tensor tensor);
  // A dense copy of a value on the graph's device, which shares nothing.
  Tensor copy_out(graph::ValueId id);

  // If `labelled` is given, copies of the values that have labels are appended to it.
  void run(const Schedule& schedule, NamedTensors* labelled = nullptr);

 private:
  Tensors get(std::span<const graph::ValueId> ids) const;
  void run_node(const graph::Node& node);
  Tensors run_op(const graph::Node& node);
  Tensors run_block(const graph::Block& block, Tensors inputs);
  Tensors run_loop(const graph::Node& node);
  Tensors run_scan(const graph::Node& node);
  Tensors finish_loop(const graph::Node& node, Tensors carried, const std::vector<Tensors>& items,
                      const Tensors& sample_inputs);
  Tensor empty_stack(const graph::Block& block, graph::ValueId item, const Tensors& sample_inputs);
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
