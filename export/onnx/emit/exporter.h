// Turns a Program into a ModelDef. Internal.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "revenant/export/onnx/emit/builder.h"
#include "revenant/export/onnx/emit/constants.h"
#include "revenant/export/onnx/emit/symbols.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program.h"

namespace revenant::onnx {

// The oldest opset that has Gelu, and reductions on bool.
inline constexpr int64_t kExportOpset = 20;
inline constexpr int64_t kExportIrVersion = 9;

ModelDef export_model(const Program& program);

// A Builder that knows the ONNX name of each of a graph's values.
class Exporter : public Builder {
 public:
  explicit Exporter(const graph::Graph& graph);

  // The whole graph. Call it once.
  GraphDef run();

  const graph::Value& value(ValueId id) const { return graph_.value(id); }
  // Empty for an absent operand.
  std::string name(ValueId id);
  // Undefined unless it follows from the weights alone.
  Tensor constant_of(ValueId id) { return constants_.find(id); }
  std::string compute(const Shape& sizes) { return symbols_.compute(*this, sizes); }
  // The subgraph for a block. Its outputs declare their dtypes and no shapes.
  std::shared_ptr<GraphDef> block(const graph::Block& block, const std::string& name);

 private:
  void take_names();
  void add_inputs();
  void add_input(const std::string& name, ValueId id);
  Names add_checks();
  void add_outputs(const Names& checks);
  void add_nodes(const std::vector<graph::Node>& nodes);
  void define(ValueId id, const std::string& name);
  void name_results(const graph::Node& node, Names results, size_t first_node);

  const graph::Graph& graph_;
  std::vector<graph::Output> outputs_;  // With the states' next values.
  Constants constants_;
  Symbols symbols_;
  Names names_;
  std::unordered_map<ValueId, const graph::Weight*> weights_;
  std::unordered_map<ValueId, std::string> reserved_names_;
};

// What ONNX declares for a value. Sizes that only running can tell have no name.
ValueDef declaration(const std::string& name, const graph::Value& value);

}  // namespace revenant::onnx
