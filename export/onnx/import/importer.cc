#include "revenant/export/onnx/import/importer.h"

#include <algorithm>
#include <unordered_set>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/dimensions.h"
#include "revenant/export/onnx/import/node_reader.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/export/onnx/import/order.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using WeightKind = graph::Weight::Kind;

// Before this version every initialiser had to be listed as an input, so listing meant nothing.
constexpr int64_t kFirstIrWithDefaultInputs = 4;

void check_opset(int64_t opset) {
  if (opset < kOldestOpset || opset > kNewestOpset) {
    fail(ErrorKind::kUnsupported, "the model uses opset ", opset, ", but Revenant reads opsets ",
         kOldestOpset, " to ", kNewestOpset, ". onnx.version_converter can convert it");
  }
}

size_t depth_inside(const Scope& outer) {
  if (outer.depth >= graph::kMaxBlockDepth) {
    fail(ErrorKind::kLimit, "graphs and functions are nested over ", graph::kMaxBlockDepth,
         " deep");
  }
  return outer.depth + 1;
}

ValueIds outputs_of(const GraphDef& def, const Scope& scope) {
  ValueIds outputs;
  for (const ValueDef& output : def.outputs) {
    const ValueId value = scope.find(output.name).value_or(kAbsent);
    if (value == kAbsent) bad_format("nothing defines the output ", quote(output.name));
    outputs.push_back(value);
  }
  return outputs;
}

// An input's default has fixed sizes. Its dynamic axes matter once it is made a state, whose batch
// axis is one of them.
void keep_dynamic_axes(const std::optional<Shape>& declared, graph::Value& value) {
  if (!declared || !value.sizes || declared->size() != value.sizes->size()) return;
  for (size_t axis = 0; axis < declared->size(); ++axis) {
    if ((*declared)[axis].is_symbolic()) (*value.sizes)[axis] = (*declared)[axis];
  }
}

std::string full_name(const NodeDef& node) {
  return node.domain.empty() ? node.op_type : node.domain + "." + node.op_type;
}

const Operator* operator_of(const NodeDef& node) {
  return node.op_type.find('.') == std::string::npos ? find_operator(full_name(node)) : nullptr;
}

std::string operator_problem(const NodeDef& node) {
  return "operator " + printable(full_name(node));
}

bool draws_random_numbers(const GraphDef& graph) {
  return std::ranges::any_of(graph.nodes, [](const NodeDef& node) {
    return std::ranges::count(random_operators(), node.op_type, &Operator::name) > 0 ||
           std::ranges::any_of(subgraphs(node),
                               [](const GraphDef* inner) { return draws_random_numbers(*inner); });
  });
}

}  // namespace

std::optional<ValueId> Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
    const auto found = scope->values.find(name);
    if (found != scope->values.end()) return found->second;
  }
  return std::nullopt;
}

void Scope::define(std::string_view name, ValueId value) {
  if (!values.emplace(name, value).second) bad_format(quote(name), " is defined twice");
}

graph::Graph Importer::run() {
  if (model_.opset) check_opset(*model_.opset);
  const GraphDef& def = model_.graph;
  Scope scope{.opset = model_.opset.value_or(0)};
  add_initializers(def, scope);
  add_inputs(scope);
  if (draws_random_numbers(def) ||
      std::ranges::any_of(model_.functions, draws_random_numbers, &FunctionDef::body))
    add_seed(scope);
  add_nodes(def, scope);
  for (const auto* values : {&def.inputs, &def.outputs}) {
    for (const ValueDef& value : *values) {
      const std::string what = "dtype " + value.unsupported_type;
      if (value.unsupported_type.empty() || problems_.has(what)) continue;
      problems_.add(what, text(values == &def.inputs ? "input " : "output ", quote(value.name)));
    }
  }
  problems_.throw_if_any();

  if (def.outputs.empty()) bad_format("the graph has no outputs");
  const ValueIds outputs = outputs_of(def, scope);
  std::unordered_set<std::string_view> listed;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = def.outputs[i].name;
    if (sequence_of(outputs[i]) != nullptr)
      fail(ErrorKind::kUnsupported, "output ", quote(name), " is a sequence, not a tensor");
    if (listed.insert(name).second) builder_.output(name, outputs[i]);
  }
  builder_.graph().metadata = model_.metadata;
  return builder_.finish();
}

void Importer::add_inputs(Scope& scope) {
  InputDimensions dimensions(model_.graph);
  const auto initialised = scope.values;
  for (const ValueDef& input : model_.graph.inputs) {
    if (const auto found = initialised.find(input.name); found != initialised.end()) {
      if (model_.ir_version >= kFirstIrWithDefaultInputs)
        keep_dynamic_axes(dimensions.sizes_of(input), builder_.graph().value(found->second));
      continue;
    }
    if (!input.unsupported_type.empty()) {
      scope.define(input.name, unsupported_value(input.unsupported_type));
      continue;
    }
    if (input.name.empty()) bad_format("an input has no name");
    if (!input.dtype) bad_format("input ", quote(input.name), " has no type");
    const ValueId value =
        builder_.input(input.name, {*input.dtype, dimensions.sizes_of(input), input.name});
    scope.define(input.name, value);
  }
}

// The seed is state, so that each call draws other numbers. It starts at 1, so that an export to
// ONNX keeps it as an input's default.
void Importer::add_seed(Scope& scope) {
  constexpr int64_t kStride = 0x1E3779B97F4A7;  // Large, so that nearby seeds do not meet.
  const std::string name(graph::kSeedState);
  if (scope.find(name))
    fail(ErrorKind::kUnsupported, "the model draws random numbers, but their seed's name, ",
         quote(name), ", is taken");
  scope.seed = builder_.declare({kInt64, Shape{}});
  const ValueId next = (Term{&builder_, scope.seed} + kStride).id;
  builder_.graph().states.push_back(
      {name, name + "_next", scope.seed, next, tensor(Ints{1}, Shape{})});
}

void Importer::add_initializers(const GraphDef& def, Scope& scope) {
  std::unordered_set<std::string_view> replaceable;
  if (&def == &model_.graph) {
    for (const ValueDef& input : def.inputs) {
      if (model_.ir_version >= kFirstIrWithDefaultInputs) replaceable.insert(input.name);
    }
  }
  for (const TensorDef& initializer : def.initializers) {
    if (initializer.name.empty()) bad_format("an initialiser has no name");
    const WeightKind kind =
        replaceable.contains(initializer.name) ? WeightKind::kDefaultInput : WeightKind::kParameter;
    scope.define(initializer.name, weight(initializer, kind, initializer.name));
  }
}

ValueId Importer::weight(const TensorDef& def, WeightKind kind, const std::string& name) {
  if (!def.tensor.defined()) return unsupported_value(def.unsupported_type);
  if (name.empty()) return builder_.weight(def.tensor, kind);
  std::string unique = name;
  for (size_t n = weight_names_.size(); !weight_names_.insert(unique).second; ++n) {
    unique = text(name, "_", n);
  }
  return builder_.weight(def.tensor, kind, {unique});
}

ValueId Importer::unsupported_value(const std::string& type) {
  const ValueId value = builder_.declare({});
  unsupported_types_[value] = type;
  return value;
}

Tensor Importer::freeze(ValueId value) {
  // Weights are added in the order of their values.
  std::vector<graph::Weight>& weights = builder_.graph().weights;
  const auto found = std::ranges::lower_bound(weights, value, {}, &graph::Weight::value);
  if (found == weights.end() || found->value != value || found->kind == WeightKind::kDefaultInput ||
      found->tensor.is_fake())
    return {};
  found->kind = WeightKind::kConstant;
  found->names.clear();
  return found->tensor;
}

const Sequence* Importer::sequence_of(ValueId value) const {
  const auto found = sequences_.find(value);
  return found != sequences_.end() ? &found->second : nullptr;
}

ValueId Importer::add_sequence(Sequence sequence) {
  if (sequence.pieces.size() > kLongestSequence)
    fail(ErrorKind::kLimit, "a sequence is built from over ", kLongestSequence, " nodes");
  const ValueId value = builder_.declare({sequence.dtype});
  sequences_.emplace(value, std::move(sequence));
  return value;
}

void Importer::add_block_inputs(const GraphDef& def, const std::vector<DType>& inputs, Scope& scope,
                                graph::Block& block) {
  std::vector<const ValueDef*> passed;
  for (const ValueDef& input : def.inputs) {
    if (def.inputs.size() == inputs.size() || !scope.values.contains(input.name)) {
      passed.push_back(&input);
    }
  }
  if (passed.size() != inputs.size()) {
    bad_format("its subgraph takes ", passed.size(), " inputs, but is given ", inputs.size());
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    block.inputs.push_back(builder_.declare({inputs[i], std::nullopt, passed[i]->name}));
    scope.values[passed[i]->name] = block.inputs.back();
  }
}

graph::Block Importer::block(const GraphDef& def, const Scope& outer,
                             const std::vector<DType>& inputs, const BlockHooks& hooks) {
  Scope scope{&outer, outer.opset, depth_inside(outer), outer.arguments, outer.seed};
  graph::Block block = builder_.block([&](graph::Block& open) {
    add_initializers(def, scope);
    add_block_inputs(def, inputs, scope, open);
    if (hooks.enter) hooks.enter(open, scope);
    add_nodes(def, scope);
    open.outputs = outputs_of(def, scope);
    if (hooks.leave) hooks.leave(open);
  });
  for (const ValueId output : block.outputs) {
    if (sequence_of(output) != nullptr)
      fail(ErrorKind::kUnsupported, "a sequence as an output of a subgraph");
    const auto type = unsupported_types_.find(output);
    if (type != unsupported_types_.end() && !problems_.has("dtype " + type->second)) {
      problems_.add("dtype " + type->second, text("graph ", quote(def.name)));
    }
  }
  return block;
}

void Importer::add_nodes(const GraphDef& def, Scope& scope) {
  scope.values.reserve(scope.values.size() + def.nodes.size());
  for (const NodeDef* node : execution_order(def)) add_node(*node, scope);
}

void Importer::add_node(const NodeDef& def, Scope& scope) {
  if (++node_count_ > kMaxNodes)
    fail(ErrorKind::kLimit, "the model has over ", kMaxNodes, " nodes");
  NodeReader node(*this, scope, def);
  const auto is_stand_in = [&](ValueId value) { return unsupported_types_.contains(value); };
  ValueIds results;
  try {
    results = convert(node);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::kLimit) throw;
    if (error.kind() == ErrorKind::kUnsupported) {
      problems_.add(error.what(), node.origin());
    } else if (problems_.empty() && std::ranges::none_of(node.operands(), is_stand_in)) {
      // Otherwise a stand-in may be to blame.
      rethrow_in(node.origin(), error);
    }
  }
  note_unsupported_types(node, results);
  for (size_t i = 0; i < def.outputs.size(); ++i) {
    if (def.outputs[i].empty()) continue;
    const ValueId value = i < results.size() ? results[i] : builder_.declare({});
    builder_.graph().value(value).label = def.outputs[i];
    scope.define(def.outputs[i], value);
  }
}

ValueIds Importer::convert(NodeReader& node) {
  const NodeDef& def = node.def();
  const Operator* known = operator_of(def);
  const FunctionDef* function = known == nullptr ? find_function(def) : nullptr;
  if (known == nullptr && function == nullptr) {
    survey(def);
    return {};
  }
  if (known != nullptr && node.opset() == 0) bad_format("the model imports no ONNX opset");
  if (known != nullptr && known->widens) node.widen_floats();
  const ValueIds results = known != nullptr ? node.narrow_outputs(known->convert(node))
                                            : inline_function(*function, node);
  node.check_all_used(results.size());
  return results;
}

// An unsupported node's subgraphs cannot be imported, but their operators belong in the list.
void Importer::survey(const NodeDef& def) {
  if (operator_of(def) == nullptr && find_function(def) == nullptr) {
    problems_.add(operator_problem(def), describe(def));
  }
  for (const GraphDef* subgraph : subgraphs(def)) {
    for (const NodeDef& node : subgraph->nodes) survey(node);
  }
}

void Importer::note_unsupported_types(const NodeReader& node, const ValueIds& results) {
  if (unsupported_types_.empty()) return;
  std::set<std::string> types;
  for (const ValueIds* values : {&node.operands(), &results}) {
    for (const ValueId value : *values) {
      const auto found = unsupported_types_.find(value);
      if (found != unsupported_types_.end()) types.insert(found->second);
    }
  }
  for (const std::string& type : types) problems_.add("dtype " + type, node.origin());
}

const FunctionDef* Importer::find_function(const NodeDef& node) const {
  const auto found = std::ranges::find_if(model_.functions, [&](const FunctionDef& function) {
    return function.body.name == node.op_type && function.domain == node.domain &&
           function.overload == node.overload;
  });
  return found == model_.functions.end() ? nullptr : &*found;
}

ValueIds Importer::inline_function(const FunctionDef& function, NodeReader& call) {
  std::map<std::string_view, const AttributeDef*> arguments;
  for (const std::string& name : function.attribute_names) arguments[name] = call.attribute(name);
  for (const AttributeDef& fallback : function.defaults) {
    const AttributeDef* given = call.attribute(fallback.name);
    arguments[fallback.name] = given != nullptr ? given : &fallback;
  }
  if (function.opset) check_opset(*function.opset);
  Scope scope{nullptr, function.opset.value_or(call.opset()), depth_inside(call.scope()),
              &arguments, call.scope().seed};
  for (size_t i = 0; i < function.body.inputs.size(); ++i) {
    scope.define(function.body.inputs[i].name, call.optional_input(i));
  }
  add_nodes(function.body, scope);
  ValueIds results = outputs_of(function.body, scope);
  for (ValueId& result : results) result = call.add(ops::Identity{}, {result});
  return results;
}

Program import_model(const ModelDef& model) {
  graph::Graph graph = Importer(model).run();
  graph::remove_dead_code(graph);
  bool has_atan = false;
  graph::for_each_node(graph.nodes, [&](const graph::Node& node) {
    has_atan |= graph::is(&node, ops::UnaryKind::kAtan);
  });
  if (has_atan) graph::rewrite(graph, graph::restore_atan2);
  graph::infer_sizes(graph);
  adopt_declared_outputs(model.graph, graph);
  return make_program(std::move(graph));
}

}  // namespace revenant::onnx
