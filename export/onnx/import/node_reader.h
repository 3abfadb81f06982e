// What an operator's converter sees: one ONNX node, and the graph being built. Internal.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/export/onnx/format/model.h"
#include "revenant/export/onnx/import/sequence.h"
#include "revenant/graph/builder.h"
#include "revenant/tensor/term.h"

namespace revenant::onnx {

class Importer;
struct Scope;

// What a node with a subgraph does inside that block, before and after the subgraph's own nodes.
struct BlockHooks {
  std::function<void(graph::Block&, Scope&)> enter = nullptr;
  std::function<void(graph::Block&)> leave = nullptr;
};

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

  // Throws if the input is absent, or is a sequence.
  ValueId input(size_t index);
  ValueId optional_input(size_t index);
  Term term(size_t index) { return {this, input(index)}; }
  Term optional_term(size_t index) { return {this, optional_input(index)}; }
  // A tensor or a sequence, if it is present.
  ValueId any_input(size_t index);
  // The values of an input that is a constant, or else an undefined tensor. A converter may build
  // them into its ops, so the weight can no longer be replaced by name.
  Tensor constant_input(size_t index);
  // The inputs from `first` on, all of which must be present.
  ValueIds inputs(size_t first = 0);
  // A list of integers that was an attribute until opset `moved_at`, and an input since.
  ValueId list_input(size_t index, std::string_view name, int64_t moved_at, bool required = false);
  bool wants_output(size_t index) const;

  // From now on, inputs that are 16-bit floats come as float32. Outputs in float32 are then rounded
  // to the dtype that input 0 had, or to the one that is set for them.
  void widen_floats();
  DType given_dtype(size_t input) const;
  void set_output_dtype(size_t output, DType dtype) { output_dtypes_[output] = dtype; }
  ValueIds narrow_outputs(ValueIds results);
  // What another operator gives for these inputs, with this node's attributes.
  ValueIds convert_as(std::string_view op_type, ValueIds inputs);

  // Null for a tensor.
  const Sequence* sequence_of(ValueId value) const;
  ValueId add_sequence(Sequence sequence);
  // A number that differs for each node that asks.
  int64_t next_random_stream();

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
  // These two refuse values that could overflow in a converter's arithmetic.
  int64_t axis(int64_t otherwise);
  int64_t count(std::string_view name, std::optional<int64_t> otherwise = std::nullopt);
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
  // Gives `value`, after noting that it has the sizes of `like`.
  ValueId with_sizes_of(ValueId value, ValueId like);

  // Each adds one node.
  ValueIds add_many(const Op& op, ValueIds operands, size_t result_count) override;
  ValueIds add_control(const Op& op, ValueIds operands, std::vector<graph::Block> blocks,
                       const std::vector<DType>& results);
  ValueId scalar(double value, DType dtype) override;
  ValueId constant(const TensorDef& tensor);
  // Imports the subgraph in an attribute.
  graph::Block block(std::string_view name, const std::vector<DType>& inputs,
                     const BlockHooks& hooks = {});
  // A value for a block to take as an input.
  ValueId declare(DType dtype) { return builder().declare({dtype}); }
  // A Scan of `step`, which maps the carried values and one item of each sequence to the carried
  // values and items to stack.
  using Terms = std::vector<Term>;
  Terms scan(const Terms& carried, const Terms& sequences,
             absl::FunctionRef<Terms(const Terms&)> step);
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
  ValueIds given_;  // The operands before they were widened; empty if none was.
  std::map<size_t, DType> output_dtypes_;
  size_t inputs_read_ = 0;
  std::vector<bool> attributes_read_;
};

}  // namespace revenant::onnx
