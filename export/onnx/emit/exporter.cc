#include "revenant/export/onnx/emit/exporter.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/export/onnx/emit/ops.h"
#include "revenant/graph/facts.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"

namespace revenant::onnx {
namespace {

void check_exportable(const Program& program) {
  const graph::Graph& graph = graph_of(program);
  const Names missing = program.missing_weights();
  const auto is_fake = [](const graph::Weight& weight) { return weight.tensor.is_fake(); };
  if (!missing.empty() || std::ranges::any_of(graph.weights, is_fake)) {
    fail(ErrorKind::kFake, "an ONNX file must hold every weight, but the program lacks ",
         missing.empty() ? "some constants" : quote_all(missing),
         ". Supply them with with_weights(), or save it as .rvn");
  }
  for (const graph::Input& input : graph.inputs) {
    if (input.written == kAbsent) continue;
    fail(ErrorKind::kUnsupported, "the program writes to its input ", quote(input.name),
         ", which an ONNX model cannot do. Return the new value as an output instead");
  }
}

bool is_all_zeros(const Tensor& tensor) {
  return !tensor.defined() ||
         std::ranges::all_of(tensor.to_vector<double>(), [](double value) { return value == 0; });
}

DimDef declared_dim(const Dim& dim) {
  if (!dim.is_symbolic()) return {dim.value()};
  std::vector<symbolic::Symbol> symbols;
  symbolic::collect_symbols(dim, symbols);
  if (std::ranges::any_of(symbols, symbolic::is_fresh)) return {};
  return {-1, symbolic::as_symbol(dim) != nullptr ? symbols[0].name : to_string(dim)};
}

// ONNX wants a default to fit its input's declaration, where a symbol may since have been fixed.
void admit_default(const Tensor& fallback, ValueDef& input) {
  if (!input.dims || input.dims->size() != fallback.sizes().size()) return;
  for (size_t axis = 0; DimDef& dim : *input.dims) {
    if (dim.size >= 0) dim.size = fallback.sizes()[axis].value();
    ++axis;
  }
}

// Whether it speaks of a size that only a node's result can tell.
bool needs_running(const symbolic::Guard& guard) {
  std::vector<symbolic::Symbol> symbols;
  symbolic::collect_symbols(guard.left, symbols);
  symbolic::collect_symbols(guard.right, symbols);
  return std::ranges::any_of(symbols, symbolic::is_fresh);
}

// The trace may have relied on a symbol's range, as it does on a guard.
void append_range_guards(const symbolic::Symbol& symbol, std::vector<symbolic::Guard>& guards) {
  const Dim size(symbol.name);
  if (symbol.range.min > 0)
    guards.push_back({size, symbolic::Relation::kAtLeast, symbol.range.min});
  if (symbol.range.max < INT64_MAX) {
    guards.push_back({symbol.range.max, symbolic::Relation::kAtLeast, size});
  }
}

}  // namespace

ValueDef declaration(const std::string& name, const graph::Value& value) {
  ValueDef def{name, value.dtype};
  if (!value.sizes) return def;
  def.dims.emplace();
  for (const Dim& dim : *value.sizes) def.dims->push_back(declared_dim(dim));
  return def;
}

Exporter::Exporter(const graph::Graph& graph)
    : graph_(graph), outputs_(graph.outputs), constants_(graph), names_(graph.values.size()) {
  for (const graph::State& state : graph.states) outputs_.push_back({state.next_name, state.next});
  for (const graph::Weight& weight : graph.weights) weights_[weight.value] = &weight;
}

GraphDef Exporter::run() {
  current().name = "main";
  add_inputs();
  take_names();
  Names checks = add_checks();
  // Each output then has a last node of its own.
  if (!checks.empty() || !graph_.guards.empty()) reserved_names_.clear();
  add_nodes(graph_.nodes);
  for (const symbolic::Guard& guard : graph_.guards) {
    if (needs_running(guard)) checks.push_back(symbols_.check(*this, guard));
  }
  add_outputs(checks);
  return finish();
}

// Outputs and then weights get their names before any other value can.
void Exporter::take_names() {
  for (const graph::Output& output : outputs_) {
    const bool is_that_input = names_[static_cast<size_t>(output.value)] == output.name;
    if (!is_that_input && unique_name(output.name) != output.name) {
      fail(ErrorKind::kUnsupported, "ONNX cannot give two values one name, as the output ",
           quote(output.name), " would need");
    }
    reserved_names_.try_emplace(output.value, output.name);
  }
  for (const graph::Weight& weight : graph_.weights) {
    if (weight.names.empty() || weight.kind == graph::Weight::Kind::kDefaultInput) continue;
    const std::string name = unique_name(weight.names[0]);
    add_initializer(name, weight.tensor);
    define(weight.value, name);
  }
}

void Exporter::add_input(const std::string& name, ValueId id) {
  if (unique_name(name) != name) {
    fail(ErrorKind::kUnsupported, "ONNX cannot give two inputs the name ", quote(name));
  }
  current().inputs.push_back(declaration(name, value(id)));
  define(id, name);
}

void Exporter::add_inputs() {
  for (const graph::Input& input : graph_.inputs) add_input(input.name, input.value);
  for (const graph::State& state : graph_.states) {
    add_input(state.name, state.value);
    // Callers start a state from zeros, so any other start is kept as the input's default.
    if (!is_all_zeros(state.initial)) add_initializer(state.name, state.initial);
  }
  for (const graph::Weight& weight : graph_.weights) {
    if (weight.kind != graph::Weight::Kind::kDefaultInput) continue;
    add_input(weight.names.at(0), weight.value);
    admit_default(weight.tensor, current().inputs.back());
    add_initializer(weight.names[0], weight.tensor);
  }
}

// What the program checks on every call, and a declared shape cannot say.
Names Exporter::add_checks() {
  Names checks;
  std::vector<symbolic::Symbol> symbols;
  const auto check_sizes = [&](ValueId id) {
    if (!value(id).sizes) return;
    for (int64_t axis = 0; const Dim& size : *value(id).sizes) {
      symbolic::collect_symbols(size, symbols);
      if (size.is_symbolic() && symbolic::as_symbol(size) == nullptr) {
        checks.push_back(symbols_.check_axis(*this, name(id), axis, size));
      }
      ++axis;
    }
  };
  for (const graph::Input& input : graph_.inputs) check_sizes(input.value);
  for (const graph::State& state : graph_.states) check_sizes(state.value);
  std::vector<symbolic::Guard> guards = graph_.guards;
  std::erase_if(guards, needs_running);
  for (const symbolic::Symbol& symbol : symbols) append_range_guards(symbol, guards);
  for (const symbolic::Guard& guard : guards) checks.push_back(symbols_.check(*this, guard));
  return checks;
}

void Exporter::add_outputs(const Names& checks) {
  const std::string zero = checks.size() > 1 ? add("Max", checks) : checks.empty() ? "" : checks[0];
  for (const graph::Output& output : outputs_) {
    const std::string source = name(output.value);
    current().outputs.push_back(declaration(output.name, value(output.value)));
    if (source == output.name) continue;
    if (zero.empty()) {
      add("Identity", {source});
    } else {  // Every output depends on the checks, so that no optimiser can drop them.
      add("Gather", {add("Unsqueeze", {source, list({0})}), zero});
    }
    current().nodes.back().outputs[0] = output.name;
  }
}

std::string Exporter::name(ValueId id) {
  if (id == kAbsent) return {};
  std::string& known = names_[static_cast<size_t>(id)];
  if (known.empty()) known = constant(weights_.at(id)->tensor);
  return known;
}

void Exporter::define(ValueId id, const std::string& name) {
  names_[static_cast<size_t>(id)] = name;
  if (value(id).sizes) symbols_.learn(name, *value(id).sizes);
}

void Exporter::add_nodes(const std::vector<graph::Node>& nodes) {
  for (const graph::Node& node : nodes) {
    const size_t first_node = current().nodes.size();
    try {
      NodeWriter writer(*this, node);
      name_results(node, emit_node(writer), first_node);
    } catch (const Error& error) {
      graph::rethrow_at(node, error);
    }
  }
}

// A result takes its output's name or its label, if the last node made it and so nothing reads it.
void Exporter::name_results(const graph::Node& node, Names results, size_t first_node) {
  graph::check_result_count(node, results.size());
  const bool may_rename = current().nodes.size() > first_node && !node.op.signature().is_meta_only;
  for (size_t i = 0; i < node.results.size(); ++i) {
    const ValueId id = node.results[i];
    const auto reserved = reserved_names_.find(id);
    if (may_rename && (reserved != reserved_names_.end() || !value(id).label.empty())) {
      Names& made = current().nodes.back().outputs;
      if (const auto slot = std::ranges::find(made, results[i]); slot != made.end()) {
        *slot = reserved != reserved_names_.end() ? reserved->second : unique_name(value(id).label);
        results[i] = *slot;
      }
    }
    define(id, results[i]);
  }
}

std::shared_ptr<GraphDef> Exporter::block(const graph::Block& block, const std::string& name) {
  const Symbols outer = symbols_;
  std::vector<ValueDef> inputs;
  for (const ValueId id : block.inputs) {
    inputs.push_back(
        {unique_name(value(id).label.empty() ? name : value(id).label), value(id).dtype});
    define(id, inputs.back().name);
  }
  auto graph = subgraph(name, std::move(inputs), [&] {
    add_nodes(block.nodes);
    std::vector<ValueDef> outputs;
    for (const ValueId id : block.outputs) outputs.push_back({this->name(id), value(id).dtype});
    return outputs;
  });
  symbols_ = outer;
  return graph;
}

ModelDef export_model(const Program& program) {
  check_exportable(program);
  graph::Graph graph = graph_of(program);
  // Some ONNX forms depend on ranks, which the new values do not have yet.
  if (graph::rewrite(graph, graph::decompose)) graph::infer_sizes(graph);
  return {kExportIrVersion, kExportOpset, Exporter(graph).run(), {}, program.metadata()};
}

}  // namespace revenant::onnx
