// What an operator's converter sees: one ONNX node, and the graph being built. Internal.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/export/onnx/format/model.h"
#include "revenant/graph/builder.h"

namespace revenant::onnx {

class Importer;
struct Scope;

// Notes each input and attribute that a converter reads, so that check_all_used() can refuse a node
// that has one which the converter ignored.
class NodeReader final : public Composer {
 public:
  // Throws if nothing defines one of the node's inputs.
  NodeReader(Importer& importer, Scope& scope, const NodeDef& def);

  const NodeDef& def() const { return def_; }
  const Scope& scope() const { return scope_; }
  const std::string& origin() const { return origin_; }
  const ValueIds& operands() const { return operands_; }
  int64_t opset() const;

  // Throws if the input is absent.
  ValueId input(size_t index);
  ValueId optional_input(size_t index);
  // The inputs from `first` on, all of which must be present.
  ValueIds inputs(size_t first = 0);
  // A list of integers that was an attribute until opset `moved_at`, and an input since.
  ValueId list_input(size_t index, std::string_view name, int64_t moved_at, bool required = false);
  bool wants_output(size_t index) const;

  // Null if the node lacks it.
  const AttributeDef* attribute(std::string_view name);
  // T is one of AttributeDef's alternatives. Throws if the attribute is of another.
  template <typename T>
  const T* find(std::string_view name) {
    const AttributeDef* found = attribute(name);
    if (found != nullptr && !std::holds_alternative<T>(found->value)) refuse_type(name);
    return found != nullptr ? &std::get<T>(found->value) : nullptr;
  }
  template <typename T>
  const T& required(std::string_view name) {
    const T* found = find<T>(name);
    if (found == nullptr) refuse_missing(name);
    return *found;
  }
  int64_t integer(std::string_view name, int64_t otherwise);
  bool flag(std::string_view name, bool otherwise = false);
  double real(std::string_view name, double otherwise);
  // Empty if absent.
  Ints ints(std::string_view name);
  // The value that a string attribute names. Throws if it is none of `choices`.
  template <ByteEnum Enum>
  Enum choice(std::string_view name, EnumNames choices, Enum otherwise) {
    return find_choice(name, choices).value_or(otherwise).template as<Enum>();
  }

  DType dtype(ValueId value) const override;
  // The sizes of an input or a weight; nothing for what is computed.
  const std::optional<Shape>& sizes(ValueId value) const;

  // Each adds one node.
  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override;
  ValueIds add_control(const Op& op, ValueIds operands, std::vector<graph::Block> blocks,
                       const std::vector<DType>& results);
  ValueId scalar(double value, DType dtype) override;
  ValueId constant(const TensorDef& tensor);
  // Imports the subgraph in an attribute.
  graph::Block block(std::string_view name, const std::vector<DType>& inputs);
  // Adds to what errors from the nodes that follow say.
  void annotate(std::string_view note);

  // Throws if an input or attribute was not read, or more outputs are wanted than were made.
  void check_all_used(size_t result_count) const;

 private:
  // The importer's builder, set to name this node as the origin of what it adds.
  graph::Builder& builder();
  std::optional<EnumValue> find_choice(std::string_view name, EnumNames choices);
  const AttributeDef* resolve(const AttributeDef& attribute) const;
  [[noreturn]] static void refuse_type(std::string_view name);
  [[noreturn]] static void refuse_missing(std::string_view name);

  Importer& importer_;
  Scope& scope_;
  const NodeDef& def_;
  std::string origin_;
  ValueIds operands_;
  size_t inputs_read_ = 0;
  std::vector<bool> attributes_read_;
};

}  // namespace revenant::onnx
