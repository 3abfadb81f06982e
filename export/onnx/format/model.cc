#include "revenant/export/onnx/format/model.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>

#include "revenant/base/text.h"

namespace revenant::onnx {
namespace {

// In the order of TensorProto.DataType. Those that we have are spelled as our dtypes are.
constexpr auto kTypeNames = std::to_array<std::string_view>({
    "undefined",      "float32",    "uint8",          "int8",       "uint16",   "int16",
    "int32",          "int64",      "string",         "bool",       "float16",  "float64",
    "uint32",         "uint64",     "complex64",      "complex128", "bfloat16", "float8e4m3fn",
    "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz", "uint4",      "int4",     "float4e2m1",
    "float8e8m0",     "uint2",      "int2",
});

void add_outer_names(const GraphDef& graph, std::vector<std::string_view>& names) {
  std::unordered_set<std::string_view> known;
  for (const ValueDef& input : graph.inputs) known.insert(input.name);
  for (const TensorDef& initializer : graph.initializers) known.insert(initializer.name);
  for (const NodeDef& node : graph.nodes) known.insert(node.outputs.begin(), node.outputs.end());
  const auto add = [&](std::string_view name) {
    if (known.insert(name).second) names.push_back(name);
  };
  for (const NodeDef& node : graph.nodes) {
    for (const std::string_view name : names_read(node)) add(name);
  }
  for (const ValueDef& output : graph.outputs) add(output.name);
}

}  // namespace

std::string type_name(int64_t code) {
  if (code < 0 || code >= std::ssize(kTypeNames)) return text("number ", code);
  return std::string(kTypeNames[static_cast<size_t>(code)]);
}

std::optional<DType> dtype_from_code(int64_t code) { return parse_dtype(type_name(code)); }

int32_t code_of(DType dtype) {
  return static_cast<int32_t>(std::ranges::find(kTypeNames, to_string(dtype)) - kTypeNames.begin());
}

std::vector<GraphDef*> subgraphs(const NodeDef& node) {
  std::vector<GraphDef*> graphs;
  for (const AttributeDef& attribute : node.attributes) {
    if (const auto* graph = std::get_if<std::shared_ptr<GraphDef>>(&attribute.value)) {
      graphs.push_back(graph->get());
    }
  }
  return graphs;
}

std::vector<std::string_view> names_read(const NodeDef& node) {
  std::vector<std::string_view> names;
  for (const std::string& input : node.inputs) {
    if (!input.empty()) names.push_back(input);
  }
  for (const GraphDef* graph : subgraphs(node)) add_outer_names(*graph, names);
  return names;
}

}  // namespace revenant::onnx
