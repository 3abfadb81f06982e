#include "revenant/export/onnx/import/node_reader.h"

#include <algorithm>
#include <utility>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/importer.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/export/onnx/import/order.h"

namespace revenant::onnx {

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

ValueId NodeReader::any_input(size_t index) {
  inputs_read_ = std::max(inputs_read_, index + 1);
  return index < operands_.size() ? operands_[index] : kAbsent;
}

ValueId NodeReader::optional_input(size_t index) {
  const ValueId value = any_input(index);
  if (sequence_of(value) != nullptr)
    fail(ErrorKind::kUnsupported, "a sequence as an input of ", printable(def_.op_type));
  return value;
}

Tensor NodeReader::constant_input(size_t index) { return importer_.freeze(optional_input(index)); }

void NodeReader::widen_floats() {
  for (ValueId& operand : operands_) {
    if (operand == kAbsent || sequence_of(operand) != nullptr ||
        !is_floating_point(dtype(operand)) || !internal::is_narrow(dtype(operand)))
      continue;
    if (given_.empty()) given_ = operands_;
    operand = with_sizes_of(cast(operand, kFloat32), operand);
  }
}

DType NodeReader::given_dtype(size_t input) const {
  return dtype((given_.empty() ? operands_ : given_).at(input));
}

ValueIds NodeReader::narrow_outputs(ValueIds results) {
  for (size_t i = 0; !given_.empty() && given_[0] != kAbsent && i < results.size(); ++i) {
    const DType wanted = output_dtypes_.contains(i) ? output_dtypes_[i] : given_dtype(0);
    if (dtype(results[i]) == kFloat32 && is_floating_point(wanted))
      results[i] = cast(results[i], wanted);
  }
  return results;
}

ValueIds NodeReader::convert_as(std::string_view op_type, ValueIds inputs) {
  const size_t read_before = inputs_read_;
  ValueIds own = std::exchange(operands_, std::move(inputs));
  ValueIds results = find_operator(op_type)->convert(*this);
  operands_ = std::move(own);
  inputs_read_ = read_before;
  return results;
}

const Sequence* NodeReader::sequence_of(ValueId value) const {
  return importer_.sequence_of(value);
}

ValueId NodeReader::add_sequence(Sequence sequence) {
  return importer_.add_sequence(std::move(sequence));
}

int64_t NodeReader::next_random_stream() { return importer_.next_random_stream(); }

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

int64_t NodeReader::axis(int64_t otherwise) {
  const int64_t value = integer("axis", otherwise);
  if (value < -int64_t{kMaxRank} || value >= int64_t{kMaxRank})
    bad_format("axis ", value, " is out of range");
  return value;
}

int64_t NodeReader::count(std::string_view name, std::optional<int64_t> otherwise) {
  constexpr int64_t kLargest = int64_t{1} << 24;
  const int64_t value = otherwise ? integer(name, *otherwise) : required<int64_t>(name);
  if (value < 1 || value > kLargest)
    bad_format("attribute ", quote(name), " must be from 1 to ", kLargest, ", not ", value);
  return value;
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

ValueId NodeReader::with_sizes_of(ValueId value, ValueId like) {
  importer_.builder().graph().value(value).sizes = sizes(like);
  return value;
}

graph::Builder& NodeReader::builder() {
  importer_.builder().set_origin(origin_);
  return importer_.builder();
}

ValueIds NodeReader::add_many(const Op& op, ValueIds operands, size_t result_count) {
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

graph::Block NodeReader::block(std::string_view name, const std::vector<DType>& inputs,
                               const BlockHooks& hooks) {
  return importer_.block(*required<std::shared_ptr<GraphDef>>(name), scope_, inputs, hooks);
}

NodeReader::Terms NodeReader::scan(const Terms& carried, const Terms& sequences,
                                   absl::FunctionRef<Terms(const Terms&)> step) {
  ValueIds operands;
  for (const Terms* terms : {&carried, &sequences}) {
    for (const Term operand : *terms) operands.push_back(operand.id);
  }
  std::vector<DType> dtypes;
  std::vector<graph::Block> blocks;
  blocks.push_back(builder().block([&](graph::Block& body) {
    Terms inputs;
    for (const ValueId operand : operands)
      inputs.push_back({this, body.inputs.emplace_back(declare(dtype(operand)))});
    for (const Term output : step(inputs))
      dtypes.push_back(dtype(body.outputs.emplace_back(output.id)));
  }));
  Terms results;
  for (const ValueId id :
       add_control(graph::Scan{std::ssize(carried)}, operands, std::move(blocks), dtypes))
    results.push_back({this, id});
  return results;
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
