#include "revenant/export/onnx/import/node_reader.h"

#include <algorithm>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/importer.h"
#include "revenant/export/onnx/import/order.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/indexing.h"

namespace revenant::onnx {
namespace {

// The ops that a file may apply to a dtype that has no arithmetic.
bool takes_any_dtype(const Op& op) {
  return op.only_moves() || op.signature().is_meta_only || op.as<ops::Cast>() != nullptr ||
         op.as<ops::Gather>() != nullptr;
}

}  // namespace

NodeReader::NodeReader(Importer& importer, Scope& scope, const NodeDef& def)
    : importer_(importer),
      scope_(scope),
      def_(def),
      origin_(describe(def)),
      attributes_read_(def.attributes.size()) {
  operands_.reserve(def.inputs.size());
  for (const std::string& name : def.inputs) {
    const std::optional<ValueId> value = name.empty() ? kAbsent : scope.find(name);
    if (!value) bad_format(origin_, " reads ", quote(name), ", which nothing defines");
    operands_.push_back(*value);
  }
}

int64_t NodeReader::opset() const { return scope_.opset; }

ValueId NodeReader::optional_input(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < operands_.size() ? operands_[index] : kAbsent;
}

ValueId NodeReader::input(size_t index) {
  const ValueId value = optional_input(index);
  if (value != kAbsent) return value;
  if (index < operands_.size()) bad_format("input ", index, " is required, but is left empty");
  bad_format("needs at least ", index + 1, " inputs, but has ", operands_.size());
}

ValueIds NodeReader::inputs(size_t first) {
  ValueIds values;
  for (size_t i = first; i < operands_.size(); ++i) values.push_back(input(i));
  return values;
}

ValueId NodeReader::list_input(size_t index, std::string_view name, int64_t moved_at,
                               bool required) {
  if (opset() >= moved_at) return required ? input(index) : optional_input(index);
  const Ints* values = find<Ints>(name);
  if (values == nullptr && required) refuse_missing(name);
  return values != nullptr ? list(*values) : kAbsent;
}

bool NodeReader::wants_output(size_t index) const {
  return index < def_.outputs.size() && !def_.outputs[index].empty();
}

const AttributeDef* NodeReader::resolve(const AttributeDef& attribute) const {
  const auto* reference = std::get_if<AttributeReference>(&attribute.value);
  if (reference == nullptr) return &attribute;
  if (scope_.arguments == nullptr || !scope_.arguments->contains(reference->name)) {
    bad_format("attribute ", quote(attribute.name), " refers to ", quote(reference->name),
               ", which no function around it has");
  }
  const AttributeDef* argument = scope_.arguments->at(reference->name);
  if (argument != nullptr && std::holds_alternative<std::shared_ptr<GraphDef>>(argument->value)) {
    fail(ErrorKind::kUnsupported, "a graph passed to a function");
  }
  return argument;
}

const AttributeDef* NodeReader::attribute(std::string_view name) {
  const auto found = std::ranges::find(def_.attributes, name, &AttributeDef::name);
  if (found == def_.attributes.end()) return nullptr;
  attributes_read_[static_cast<size_t>(found - def_.attributes.begin())] = true;
  return resolve(*found);
}

int64_t NodeReader::integer(std::string_view name, int64_t otherwise) {
  const auto* found = find<int64_t>(name);
  return found != nullptr ? *found : otherwise;
}

bool NodeReader::flag(std::string_view name, bool otherwise) {
  const int64_t value = integer(name, otherwise ? 1 : 0);
  if (value != 0 && value != 1)
    bad_format("attribute ", quote(name), " must be 0 or 1, not ", value);
  return value == 1;
}

double NodeReader::real(std::string_view name, double otherwise) {
  const auto* found = find<double>(name);
  return found != nullptr ? *found : otherwise;
}

Ints NodeReader::ints(std::string_view name) {
  const auto* found = find<Ints>(name);
  return found != nullptr ? *found : Ints{};
}

std::optional<EnumValue> NodeReader::find_choice(std::string_view name, EnumNames choices) {
  const auto* word = find<std::string>(name);
  if (word == nullptr || word->empty()) return std::nullopt;
  if (const std::optional<EnumValue> value = value_named(choices, *word)) return value;
  bad_format("attribute ", quote(name), " must be one of ", choices, ", not ", quote(*word));
}

DType NodeReader::dtype(ValueId value) const { return importer_.builder().dtype(value); }

const std::optional<Shape>& NodeReader::sizes(ValueId value) const {
  return importer_.builder().graph().value(value).sizes;
}

graph::Builder& NodeReader::builder() {
  importer_.builder().set_origin(origin_);
  return importer_.builder();
}

ValueIds NodeReader::add_many(const Op& op, ValueIds operands, size_t result_count) {
  for (const ValueId operand : operands) {
    if (operand != kAbsent && !internal::info_of(dtype(operand)).has_arithmetic &&
        !takes_any_dtype(op)) {
      fail(ErrorKind::kUnsupported, "dtype ", dtype(operand), " in arithmetic");
    }
  }
  return builder().add_many(op, std::move(operands), result_count);
}

ValueIds NodeReader::add_control(const Op& op, ValueIds operands, std::vector<graph::Block> blocks,
                                 const std::vector<DType>& results) {
  std::vector<graph::Value> values;
  for (const DType dtype : results) values.push_back({dtype});
  return builder().add_node(op, std::move(operands), std::move(values), std::move(blocks));
}

ValueId NodeReader::scalar(double value, DType dtype) { return builder().scalar(value, dtype); }

ValueId NodeReader::constant(const TensorDef& tensor) {
  return importer_.weight(tensor, graph::Weight::Kind::kConstant, {});
}

graph::Block NodeReader::block(std::string_view name, const std::vector<DType>& inputs) {
  return importer_.block(*required<std::shared_ptr<GraphDef>>(name), scope_, inputs);
}

void NodeReader::annotate(std::string_view note) { origin_ += text(" (", note, ")"); }

void NodeReader::check_all_used(size_t result_count) const {
  for (size_t i = inputs_read_; i < operands_.size(); ++i) {
    if (operands_[i] == kAbsent) continue;
    bad_format("takes at most ", inputs_read_, " inputs in opset ", opset(), ", but has ",
               operands_.size());
  }
  for (size_t i = result_count; i < def_.outputs.size(); ++i) {
    if (!wants_output(i)) continue;
    bad_format("gives ", result_count, " outputs, but has ", def_.outputs.size());
  }
  for (size_t i = 0; i < def_.attributes.size(); ++i) {
    if (attributes_read_[i] || resolve(def_.attributes[i]) == nullptr) continue;
    fail(ErrorKind::kUnsupported, "attribute ", quote(def_.attributes[i].name), " of ",
         printable(def_.op_type), " in opset ", opset());
  }
}

void NodeReader::refuse_type(std::string_view name) {
  bad_format("attribute ", quote(name), " has the wrong type");
}

void NodeReader::refuse_missing(std::string_view name) {
  bad_format("the required attribute ", quote(name), " is missing");
}

}  // namespace revenant::onnx
