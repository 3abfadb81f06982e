#include "revenant/export/onnx/import/order.h"

#include <algorithm>
#include <unordered_map>

#include "revenant/base/file_io.h"

namespace revenant::onnx {
namespace {

enum class Mark : uint8_t { kNew, kOpen, kDone };

struct Visit {
  size_t node;
  std::vector<std::string_view> names;
  size_t next = 0;
};

std::unordered_map<std::string_view, size_t> producers_of(const GraphDef& graph) {
  std::unordered_map<std::string_view, size_t> producers;
  producers.reserve(graph.nodes.size());
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const std::string& name : graph.nodes[i].outputs) producers.emplace(name, i);
  }
  return producers;
}

}  // namespace

// A depth-first search on a stack of its own, since a chain of nodes can be very long.
std::vector<const NodeDef*> execution_order(const GraphDef& graph) {
  const auto producers = producers_of(graph);
  std::vector<Mark> marks(graph.nodes.size(), Mark::kNew);
  std::vector<const NodeDef*> order;
  std::vector<Visit> stack;
  const auto open = [&](size_t node) {
    marks[node] = Mark::kOpen;
    stack.push_back({node, names_read(graph.nodes[node])});
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root) {
    if (marks[root] == Mark::kNew) open(root);
    while (!stack.empty()) {
      Visit& visit = stack.back();
      if (visit.next == visit.names.size()) {
        marks[visit.node] = Mark::kDone;
        order.push_back(&graph.nodes[visit.node]);
        stack.pop_back();
        continue;
      }
      const auto producer = producers.find(visit.names[visit.next++]);
      if (producer == producers.end() || marks[producer->second] == Mark::kDone) continue;
      if (marks[producer->second] == Mark::kOpen) {
        bad_format("the graph has a cycle: ", describe(graph.nodes[visit.node]), " reads ",
                   quote(producer->first), ", which depends on that node's own result");
      }
      open(producer->second);
    }
  }
  return order;
}

std::string describe(const NodeDef& node) {
  const auto output = std::ranges::find_if_not(node.outputs, &std::string::empty);
  const std::string& name = node.name.empty() && output != node.outputs.end() ? *output : node.name;
  return text(printable(node.op_type), " ", quote(name));
}

}  // namespace revenant::onnx
