// A graph as JSON.
#include <algorithm>
#include <cmath>

#include "revenant/base/text.h"
#include "revenant/export/rvn/format.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::rvn {
namespace {

class Writer {
 public:
  Json value(const graph::Value& value) {
    Json::Array fields = {to_string(value.dtype), value.sizes ? item(*value.sizes) : Json()};
    if (!value.label.empty()) fields.emplace_back(value.label);
    return fields;
  }

  Json nodes(const std::vector<graph::Node>& list) {
    return Json::array_of(list, [&](const graph::Node& each) { return node(each); });
  }

  Json guard(const symbolic::Guard& guard) {
    return Json::Array{item(guard.left), name_in(kRelations, guard.relation), item(guard.right)};
  }

  // Those met so far.
  Json symbols() const {
    Json json = Json::Object();
    for (const auto& [name, range] : symbols_) {
      Json fields = Json::Object{{"min", range.min}};
      if (range.max != INT64_MAX) fields.add("max", range.max);
      if (range.example) fields.add("example", *range.example);
      json.add(name, std::move(fields));
    }
    return json;
  }

 private:
  Json node(const graph::Node& node) {
    if (op_type(node.op.name()) != &node.op.type()) {
      refuse("a file cannot hold the op ", quote(node.op.name()));
    }
    Json attributes = Json::Object();
    for (const Attribute& attribute : node.op.attributes()) {
      attributes.add(attribute.name,
                     std::visit([&](const auto& field) { return item(field); }, attribute.value));
    }
    Json::Array fields = {node.op.name(), std::move(attributes), Json::array_of(node.operands),
                          Json::array_of(node.results), node.origin};
    for (const graph::Block& block : node.blocks) {
      fields.emplace_back(Json::Object{{"inputs", Json::array_of(block.inputs)},
                                       {"nodes", nodes(block.nodes)},
                                       {"outputs", Json::array_of(block.outputs)}});
    }
    return fields;
  }

  template <typename T>
  Json item(const T& value) {
    return value;
  }
  template <typename T>
  Json item(const std::vector<T>& values) {
    return Json::array_of(values, [&](const T& value) { return item(value); });
  }
  static Json item(double value) {
    if (std::isnan(value)) return "nan";
    if (std::isinf(value)) return value > 0 ? "inf" : "-inf";
    return value;
  }
  Json item(const Dim& dim) {
    if (!dim.is_symbolic()) return dim.value();
    std::vector<symbolic::Symbol> found;
    symbolic::collect_symbols(dim, found);
    for (const symbolic::Symbol& symbol : found) symbols_.emplace(symbol.name, symbol.range);
    return to_string(dim);
  }

  std::map<std::string, DimRange> symbols_;
};

}  // namespace

const OpType* op_type(std::string_view name) {
  for (const OpType* type : {&kOpType<graph::If>, &kOpType<graph::Loop>, &kOpType<graph::Scan>}) {
    if (type->name == name) return type;
  }
  return ops::linked_type(name);
}

Json write_graph(const graph::Graph& graph, const Json::Array& views) {
  auto view = views.begin();
  Writer writer;
  // A symbol keeps the first range met, which must be the one that the inputs declare.
  for (const graph::Input& input : graph.inputs) writer.value(graph.value(input.value));
  Json json =
      Json::Object{{"device", to_string(graph.device)},
                   {"metadata", Json::Object(graph.metadata.begin(), graph.metadata.end())}};
  json.add("inputs", Json::array_of(graph.inputs, [](const graph::Input& input) {
             return Json::Object{{"name", input.name},
                                 {"value", input.value},
                                 {"on_host", input.on_host},
                                 {"written", input.written}};
           }));
  json.add("outputs", Json::array_of(graph.outputs, [](const graph::Output& output) {
             return Json::Object{{"name", output.name}, {"value", output.value}};
           }));
  json.add("weights", Json::array_of(graph.weights, [&](const graph::Weight& weight) {
             return Json::Array{weight.value, name_in(kWeightKinds, weight.kind),
                                Json::array_of(weight.names), *view++};
           }));
  json.add("states", Json::array_of(graph.states, [&](const graph::State& state) {
             Json fields = Json::Object{{"name", state.name},
                                        {"next_name", state.next_name},
                                        {"value", state.value},
                                        {"next", state.next},
                                        {"initial", state.initial.defined() ? *view++ : Json()}};
             if (state.growth)
               fields.add("growth", Json::Object{{"axis", state.growth->axis},
                                                 {"bound", state.growth->bound}});
             return fields;
           }));
  json.add("values",
           Json::array_of(graph.values, [&](const auto& each) { return writer.value(each); }));
  json.add("nodes", writer.nodes(graph.nodes));
  json.add("guards",
           Json::array_of(graph.guards, [&](const auto& each) { return writer.guard(each); }));
  if (const std::optional<graph::Streaming>& streaming = graph.streaming)
    json.add("streaming", Json::Array{streaming->input, streaming->axis, streaming->warm_up});
  json.add("symbols", writer.symbols());
  return json;
}

}  // namespace revenant::rvn
