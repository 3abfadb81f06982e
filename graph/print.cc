// A program as text, and as Graphviz DOT.
#include <algorithm>
#include <ostream>

#include "revenant/base/text.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/program.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant {
namespace {

using graph::Graph;
using graph::Node;

// How values and nodes are spelled. Lists of sizes and unnamed scalars are written where they are
// used.
class Spelling {
 public:
  explicit Spelling(const Graph& graph)
      : graph_(graph), names_(graph.values.size()), inline_(graph.values.size()) {
    for (const graph::Input& input : graph.inputs) slot(input.value) = "%" + printable(input.name);
    for (const graph::State& state : graph.states) slot(state.value) = "%" + printable(state.name);
    for (const graph::Weight& weight : graph.weights) {
      if (!weight.names.empty()) {
        slot(weight.value) = "%" + printable(weight.names[0]);
      } else if (weight.tensor.dim() == 0 && !weight.tensor.is_fake()) {
        const std::string shown = to_string(weight.tensor);
        set_inline(weight.value, shown.substr(0, shown.find(' ')));
      }
    }
    graph::for_each_node(graph.nodes, [&](const Node& node) {
      if (const auto* sizes = node.op.as<ops::Sizes>())
        set_inline(node.results[0], printable(text(sizes->values)));
    });
  }

  bool is_inline(ValueId id) const { return id == kAbsent || inline_[static_cast<size_t>(id)]; }

  // Unnamed values are numbered as they are first asked for.
  std::string name(ValueId id) {
    if (id == kAbsent) return "_";
    if (slot(id).empty()) slot(id) = text('%', numbered_++);
    return slot(id);
  }

  std::string type(ValueId id) const {
    const graph::Value& value = graph_.value(id);
    return printable(value.sizes ? text(value.dtype, *value.sizes) : text(value.dtype, "[...]"));
  }

  std::string names(ValueIds ids, bool with_types = false) {
    while (!ids.empty() && ids.back() == kAbsent) ids.pop_back();
    std::string out;
    for (const ValueId id : ids)
      out += text(out.empty() ? "" : ", ", name(id), with_types ? ": " + type(id) : "");
    return out;
  }

  std::string call(const Node& node) {
    std::string arguments = names(node.operands);
    for (const Attribute& attribute : node.op.attributes()) {
      const std::string value = to_string(attribute.value);
      if (value != node.op.label())
        arguments += text(arguments.empty() ? "" : ", ", attribute.name, '=', value);
    }
    return text(node.op.label(), '(', arguments, ')');
  }

 private:
  std::string& slot(ValueId id) { return names_[static_cast<size_t>(id)]; }

  void set_inline(ValueId id, std::string spelling) {
    slot(id) = std::move(spelling);
    inline_[static_cast<size_t>(id)] = true;
  }

  const Graph& graph_;
  std::vector<std::string> names_;
  std::vector<bool> inline_;
  int numbered_ = 0;
};

void print_nodes(const std::vector<Node>& nodes, const std::string& indent, Spelling& spell,
                 std::string& out) {
  for (const Node& node : nodes) {
    if (node.op.as<ops::Sizes>() != nullptr) continue;
    out += text(indent, spell.names(node.results, true), " = ");
    out += text(spell.call(node), node.origin.empty() ? "" : "  # " + printable(node.origin), '\n');
    for (const graph::Block& block : node.blocks) {
      out += text(indent, "  block(", spell.names(block.inputs, true), "):\n");
      print_nodes(block.nodes, indent + "    ", spell, out);
      out += text(indent, "    yield ", spell.names(block.outputs), '\n');
    }
  }
}

void print_declarations(const Graph& graph, Spelling& spell, std::string& out) {
  std::vector<symbolic::Symbol> symbols;
  for (const graph::Input& input : graph.inputs) {
    out += text("  input ", spell.names({input.value}, true), '\n');
    for (const Dim& size : graph.value(input.value).sizes.value_or(Shape{}))
      symbolic::collect_symbols(size, symbols);
  }
  for (const graph::State& state : graph.states)
    out += text(
        "  state ", spell.names({state.value}, true),
        state.growth ? text(", up to ", state.growth->bound, " on axis ", state.growth->axis) : "",
        '\n');
  for (const graph::Weight& weight : graph.weights) {
    if (spell.is_inline(weight.value)) continue;
    out += text(weight.kind == graph::Weight::Kind::kConstant ? "  constant " : "  weight ",
                spell.names({weight.value}, true));
    if (weight.names.size() > 1)
      out += text(", also ", quote_all(std::span(weight.names).subspan(1)));
    out += weight.tensor.is_fake() ? " (fake)\n" : "\n";
  }
  for (const auto& [name, range] : symbols) {
    if (range.min > 0) out += text("  guard ", printable(name), " >= ", range.min, '\n');
    if (range.max < INT64_MAX) out += text("  guard ", printable(name), " <= ", range.max, '\n');
  }
  for (const symbolic::Guard& guard : graph.guards)
    out += text("  guard ", printable(text(guard)), '\n');
}

class DotWriter {
 public:
  explicit DotWriter(const Graph& graph)
      : graph_(graph), spell_(graph), makers_(graph.values.size()) {}

  std::string write() {
    out_ = "digraph program {\n  node [shape=box, fontname=\"monospace\"];\n";
    for (const graph::Input& input : graph_.inputs) source(input.value, "ellipse");
    for (const graph::State& state : graph_.states) source(state.value, "cylinder");
    for (const graph::Weight& weight : graph_.weights) source(weight.value, "note");
    write_nodes(graph_.nodes);
    for (const graph::Output& output : graph_.outputs)
      edge(output.value, vertex({printable(output.name)}, "ellipse"));
    for (const graph::State& state : graph_.states) edge(state.next, maker(state.value));
    return out_ + edges_ + "}\n";
  }

 private:
  static std::string label(std::initializer_list<std::string> lines) {
    std::string out;
    for (const std::string& line : lines) {
      if (!out.empty() && !line.empty()) out += "\\n";
      for (const char letter : line) {
        if (letter == '"' || letter == '\\') out += '\\';
        out += letter == '&' ? std::string("&amp;") : std::string(1, letter);
      }
    }
    return text("label=\"", out, '"');
  }

  int& maker(ValueId id) { return makers_[static_cast<size_t>(id)]; }

  int vertex(std::initializer_list<std::string> lines, std::string_view shape) {
    out_ += text("  n", ++count_, " [", label(lines), ", shape=", shape, "];\n");
    return count_;
  }

  void source(ValueId id, std::string_view shape) {
    if (!spell_.is_inline(id)) maker(id) = vertex({spell_.name(id)}, shape);
  }

  void edge(ValueId id, int to) {
    if (!spell_.is_inline(id))
      edges_ += text("  n", maker(id), " -> n", to, " [", label({spell_.type(id)}), "];\n");
  }

  void write_nodes(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      if (node.op.as<ops::Sizes>() != nullptr) continue;
      const int self = vertex({std::string(node.op.label()), printable(node.origin)}, "box");
      for (const ValueId id : node.operands) edge(id, self);
      for (const ValueId id : node.results) maker(id) = self;
      for (const graph::Block& block : node.blocks) {
        out_ += text("  subgraph cluster_", ++count_, " {\n");
        for (const ValueId id : block.inputs) source(id, "ellipse");
        write_nodes(block.nodes);
        out_ += "  }\n";
        for (const ValueId id : block.outputs) edge(id, self);
      }
    }
  }

  const Graph& graph_;
  Spelling spell_;
  std::vector<int> makers_;
  std::string out_;
  std::string edges_;
  int count_ = 0;
};

}  // namespace

std::string to_string(const Program& program) {
  const Graph& graph = graph_of(program);
  Spelling spell(graph);
  std::string out = text("program on ", graph.device, ":\n");
  print_declarations(graph, spell, out);
  print_nodes(graph.nodes, "  ", spell, out);
  for (const graph::Input& input : graph.inputs) {
    if (input.written != kAbsent)
      out += text("  write ", spell.name(input.value), " = ", spell.name(input.written), '\n');
  }
  for (const graph::State& state : graph.states)
    out += text("  next ", spell.name(state.value), " = ", spell.name(state.next), '\n');
  for (const graph::Output& output : graph.outputs)
    out += text("  output ", printable(output.name), " = ", spell.name(output.value), '\n');
  return out;
}

std::ostream& operator<<(std::ostream& out, const Program& program) {
  return out << to_string(program);
}

std::string to_dot(const Program& program) { return DotWriter(graph_of(program)).write(); }

}  // namespace revenant
