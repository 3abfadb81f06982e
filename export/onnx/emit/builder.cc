#include "revenant/export/onnx/emit/builder.h"

#include <algorithm>
#include <unordered_set>

#include "revenant/base/text.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant::onnx {
namespace {

// Drops the nodes that nothing needs, and gives the names that the others read.
std::unordered_set<std::string> prune(GraphDef& graph) {
  std::unordered_set<std::string> needed;
  for (const ValueDef& output : graph.outputs) needed.insert(output.name);
  std::vector<NodeDef> kept;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const auto is_needed = [&](const std::string& name) { return needed.contains(name); };
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    needed.insert(node->inputs.begin(), node->inputs.end());
    for (GraphDef* subgraph : subgraphs(*node)) needed.merge(prune(*subgraph));
    kept.push_back(std::move(*node));
  }
  std::ranges::reverse(kept);
  graph.nodes = std::move(kept);
  return needed;
}

}  // namespace

std::string Builder::unique_name(const std::string& wish) {
  std::string name = wish;
  while (!name_uses_.try_emplace(name, 0).second) name = text(wish, "_", ++name_uses_[wish]);
  return name;
}

Names Builder::add_many(std::string op_type, Names inputs, AttributeDefs attributes,
                        size_t output_count) {
  // Optional inputs at the end are left off, but a Loop always lists its first two.
  while (op_type != "Loop" && !inputs.empty() && inputs.back().empty()) inputs.pop_back();
  Names outputs(output_count);
  for (std::string& output : outputs) output = unique_name(op_type);
  current().nodes.push_back(
      {std::move(op_type), std::move(inputs), outputs, std::move(attributes)});
  return outputs;
}

std::string Builder::add(std::string op_type, Names inputs, AttributeDefs attributes) {
  return add_many(std::move(op_type), std::move(inputs), std::move(attributes), 1)[0];
}

std::string Builder::cast(const std::string& x, DType from, DType to) {
  if (from == to) return x;
  return add("Cast", {x}, {{"to", int64_t{code_of(to)}}});
}

std::string Builder::shape(const std::string& x, int64_t start, int64_t end) {
  AttributeDefs attributes;
  if (start != 0) attributes.push_back({"start", start});
  if (end != INT64_MAX) attributes.push_back({"end", end});
  return add("Shape", {x}, std::move(attributes));
}

std::string Builder::concat(const Names& parts, int64_t axis) {
  if (parts.size() == 1) return parts[0];
  return add("Concat", parts, {{"axis", axis}});
}

std::string Builder::transpose(const std::string& x, const Ints& order) {
  return add("Transpose", {x}, {{"perm", order}});
}

std::string Builder::flat(const std::string& x) { return add("Reshape", {x, list({-1})}); }

void Builder::add_initializer(const std::string& name, const Tensor& tensor) {
  main_.initializers.push_back({name, tensor, {}});
}

std::string Builder::constant(const Tensor& tensor, const std::string& wish) {
  const Tensor values = tensor.to(kCpu).contiguous();
  const auto nbytes = static_cast<size_t>(values.nbytes().value());
  const std::string_view bytes(nbytes == 0 ? "" : static_cast<const char*>(values.data_ptr()),
                               nbytes);
  const auto [entry, is_new] =
      constants_.try_emplace({values.dtype(), to_ints(values.sizes()), bytes});
  if (is_new) {
    entry->second = unique_name(wish);
    add_initializer(entry->second, values);  // Which keeps the key's bytes alive.
  }
  return entry->second;
}

std::string Builder::list(const Ints& values) { return constant(tensor(values)); }

std::string Builder::scalar(double value, DType dtype) {
  return constant(tensor(std::vector{value}, Shape{}).to(dtype));
}

std::string Builder::integer(int64_t value) { return constant(tensor(Ints{value}, Shape{})); }

std::shared_ptr<GraphDef> Builder::subgraph(const std::string& name, std::vector<ValueDef> inputs,
                                            const std::function<std::vector<ValueDef>()>& fill) {
  auto graph = std::make_shared<GraphDef>();
  graph->name = name;
  graph->inputs = std::move(inputs);
  open_.push_back(graph.get());
  graph->outputs = fill();
  // Each output must be made by a node of this graph, and be listed once.
  std::unordered_set<std::string> unlisted;
  for (const NodeDef& node : graph->nodes)
    unlisted.insert(node.outputs.begin(), node.outputs.end());
  for (ValueDef& output : graph->outputs) {
    if (unlisted.erase(output.name) == 0) output.name = add("Identity", {output.name});
  }
  open_.pop_back();
  return graph;
}

GraphDef Builder::finish() {
  std::unordered_set<std::string> needed = prune(main_);
  for (const ValueDef& input : main_.inputs) needed.insert(input.name);
  constants_.clear();
  std::erase_if(main_.initializers, [&](const TensorDef& t) { return !needed.contains(t.name); });
  return std::move(main_);
}

}  // namespace revenant::onnx
