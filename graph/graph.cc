#include "revenant/graph/graph.h"

#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/symbols.h"

namespace revenant::graph {
namespace {

void mark(const ValueIds& ids, std::vector<bool>& needed) {
  for (const ValueId id : ids) {
    if (id != kAbsent) needed[static_cast<size_t>(id)] = true;
  }
}

void keep_needed(std::vector<Node>& nodes, std::vector<bool>& needed) {
  std::vector<Node> kept;
  for (size_t i = nodes.size(); i-- > 0;) {
    Node& node = nodes[i];
    if (std::ranges::none_of(node.results,
                             [&](ValueId id) -> bool { return needed[static_cast<size_t>(id)]; })) {
      continue;
    }
    for (Block& block : node.blocks) {
      mark(block.outputs, needed);
      keep_needed(block.nodes, needed);
    }
    mark(node.operands, needed);
    kept.push_back(std::move(node));
  }
  std::ranges::reverse(kept);
  nodes = std::move(kept);
}

}  // namespace

void for_each_node(const std::vector<Node>& nodes, const std::function<void(const Node&)>& visit) {
  for (const Node& node : nodes) {
    visit(node);
    for (const Block& block : node.blocks) for_each_node(block.nodes, visit);
  }
}

ValueIds captured_values(const Node& node) {
  std::set<ValueId> seen = {kAbsent};
  ValueIds captured;
  const auto read = [&](const ValueIds& ids) {
    std::ranges::copy_if(ids, std::back_inserter(captured),
                         [&](ValueId id) { return seen.insert(id).second; });
  };
  for (const Block& block : node.blocks) {
    seen.insert(block.inputs.begin(), block.inputs.end());
    for (const Node& inner : block.nodes) {
      read(inner.operands);
      if (!inner.blocks.empty()) read(captured_values(inner));
      seen.insert(inner.results.begin(), inner.results.end());
    }
    read(block.outputs);
  }
  return captured;
}

ValueIds live_out(const Graph& graph) {
  ValueIds ids;
  for (const Output& output : graph.outputs) ids.push_back(output.value);
  for (const State& state : graph.states) ids.push_back(state.next);
  for (const Input& input : graph.inputs) {
    if (input.written != kAbsent) ids.push_back(input.written);
  }
  return ids;
}

void remove_dead_code(Graph& graph, bool keep_labelled) {
  std::vector<bool> needed(graph.values.size());
  mark(live_out(graph), needed);
  // Modules' outputs stay, so that a dump has them all.
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.results) {
      if (keep_labelled && !graph.value(id).label.empty()) needed[static_cast<size_t>(id)] = true;
    }
  }
  // A size that only running can tell may be read without the value that has it.
  if (uses_fresh_symbols(graph)) {
    for_each_node(graph.nodes, [&](const Node& node) {
      if (!node.blocks.empty()) mark(node.results, needed);
    });
  }
  keep_needed(graph.nodes, needed);
  std::erase_if(graph.weights, [&](const Weight& weight) {
    return weight.names.empty() && !needed[static_cast<size_t>(weight.value)];
  });
}

std::string name_of(const Node& node) {
  return node.origin.empty() ? std::string(node.op.label()) : printable(node.origin);
}

std::string with_origin(const Node& node, std::string_view message) {
  // A module is often named after its op, which the message already starts with.
  if (node.origin.empty() || message.starts_with(node.origin + ":")) return std::string(message);
  return text(printable(node.origin), ": ", message);
}

void rethrow_at(const Node& node, const Error& error) {
  throw Error(error.kind(), with_origin(node, error.what()));
}

}  // namespace revenant::graph
