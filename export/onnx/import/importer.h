// Turns a ModelDef into a Program, node for node. Internal.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "revenant/export/onnx/format/model.h"
#include "revenant/export/onnx/import/node_reader.h"
#include "revenant/export/onnx/import/problems.h"
#include "revenant/graph/builder.h"
#include "revenant/graph/program.h"

namespace revenant::onnx {

inline constexpr int64_t kOldestOpset = 7;
inline constexpr int64_t kNewestOpset = 28;
// Counted once functions are inlined, which a small file can make take for ever.
inline constexpr size_t kMaxNodes = 2'000'000;
// Each node that changes a sequence copies its list of pieces.
inline constexpr size_t kLongestSequence = 4096;

Program import_model(const ModelDef& model);

// The names of one graph, or of one call of a function.
struct Scope {
  const Scope* outer = nullptr;
  int64_t opset = 0;
  size_t depth = 0;
  // In a function: the attributes of the call, over the function's defaults.
  const std::map<std::string_view, const AttributeDef*>* arguments = nullptr;
  // What random operators draw from, if the model has any. Each step of a loop has its own.
  ValueId seed = kAbsent;
  std::unordered_map<std::string_view, ValueId> values = {};

  // Looks here, then in the scopes around. Nothing if no one defines the name.
  std::optional<ValueId> find(std::string_view name) const;
  // Throws if this scope already has the name.
  void define(std::string_view name, ValueId value);
};

class Importer {
 public:
  explicit Importer(const ModelDef& model) : model_(model) {}

  // The graph, with no sizes but its inputs' and weights'. Call it once.
  graph::Graph run();

  graph::Builder& builder() { return builder_; }
  // Imports a subgraph whose inputs have the given dtypes.
  graph::Block block(const GraphDef& def, const Scope& outer, const std::vector<DType>& inputs,
                     const BlockHooks& hooks);
  // Adds a weight. `name` is made unique, since subgraphs may reuse one.
  ValueId weight(const TensorDef& def, graph::Weight::Kind kind, const std::string& name);
  // A stand-in for a value of a type that we lack, so that import can go on and list everything.
  ValueId unsupported_value(const std::string& type);
  // Makes a weight a nameless constant, and gives it. Undefined if the value is anything else, has
  // not been read, or may be replaced by an input.
  Tensor freeze(ValueId value);

  // A sequence has a value's number, but only the importer knows it.
  const Sequence* sequence_of(ValueId value) const;
  ValueId add_sequence(Sequence sequence);
  int64_t next_random_stream() { return random_streams_++; }

 private:
  void add_inputs(Scope& scope);
  void add_seed(Scope& scope);
  void add_block_inputs(const GraphDef& def, const std::vector<DType>& inputs, Scope& scope,
                        graph::Block& block);
  void add_initializers(const GraphDef& def, Scope& scope);
  void add_nodes(const GraphDef& def, Scope& scope);
  void add_node(const NodeDef& def, Scope& scope);
  ValueIds convert(NodeReader& node);
  ValueIds inline_function(const FunctionDef& function, NodeReader& call);
  const FunctionDef* find_function(const NodeDef& node) const;
  void note_unsupported_types(const NodeReader& node, const ValueIds& results);
  void survey(const NodeDef& def);

  const ModelDef& model_;
  graph::Builder builder_;
  Problems problems_;
  std::unordered_map<ValueId, std::string> unsupported_types_;
  std::unordered_set<std::string> weight_names_;
  std::unordered_map<ValueId, Sequence> sequences_;
  size_t node_count_ = 0;
  int64_t random_streams_ = 0;
};

}  // namespace revenant::onnx
