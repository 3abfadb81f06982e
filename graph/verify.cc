// Checking that a graph is well formed, so that nothing else has to.
#include <algorithm>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/loops.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/movement.h"

namespace revenant::graph {
namespace {

template <typename... Parts>
[[noreturn]] void malformed(const Parts&... parts) {
  fail(ErrorKind::kFormat, "the graph is malformed: ", parts...);
}

bool has_block_counts(const Node& node, size_t blocks, size_t inputs, size_t outputs) {
  return node.blocks.size() == blocks && std::ranges::all_of(node.blocks, [&](const Block& block) {
           return block.inputs.size() == inputs && block.outputs.size() == outputs;
         });
}

bool has_right_counts(const Node& node) {
  const size_t operands = node.operands.size();
  const size_t results = node.results.size();
  const auto present_from = [&](size_t first) {
    return std::find(node.operands.begin() + static_cast<int64_t>(first), node.operands.end(),
                     kAbsent) == node.operands.end();
  };
  if (node.op.as<If>() != nullptr) return has_block_counts(node, 2, 0, results);
  if (node.op.as<Loop>() != nullptr || node.op.as<Scan>() != nullptr) {
    const LoopLayout layout = LoopLayout::of(node);
    // With too few operands for its counters, a Loop's number of carried values wraps around.
    if (layout.carried > results || layout.first_sequence() > operands) return false;
    return (!layout.is_scan || !layout.sequences(node.operands).empty()) &&
           present_from(layout.first_carried_input()) &&
           has_block_counts(node, 1, operands, layout.first_carried_output() + results);
  }
  return node.blocks.empty() && results > 0;
}

class Verifier {
 public:
  explicit Verifier(const Graph& graph) : graph_(graph), status_(graph.values.size(), kUndefined) {}

  void run() {
    check_interface();
    check_nodes(graph_.nodes, 0);
    for (const ValueId id : live_out(graph_)) read(id);
    for (const State& state : graph_.states) {
      if (graph_.value(state.next).dtype != graph_.value(state.value).dtype) {
        malformed("state ", quote(state.name), " changes its dtype");
      }
    }
    for (const symbolic::Symbol& symbol : symbols_read(graph_)) {
      if (!bound_.contains(symbol.name)) malformed("no input has the size ", quote(symbol.name));
    }
  }

 private:
  enum Status : uint8_t { kUndefined, kInScope, kOutOfScope };

  void check_interface() {
    std::set<std::string_view> input_names;
    const auto define_input = [&](const std::string& name, ValueId id) {
      if (!input_names.insert(name).second) malformed("two inputs are named ", quote(name));
      define(id);
      note_symbols(id);
    };
    for (const Input& input : graph_.inputs) define_input(input.name, input.value);
    for (const State& state : graph_.states) {
      define_input(state.name, state.value);
      if (state.initial.defined() && state.initial.dtype() != graph_.value(state.value).dtype) {
        malformed("state ", quote(state.name), " starts from another dtype than it has");
      }
      if (state.growth) check_growth(state, *state.growth);
    }
    std::set<std::string_view> output_names;
    for (const Output& output : graph_.outputs) {
      if (!output_names.insert(output.name).second)
        malformed("two outputs are named ", quote(output.name));
    }
    for (const Weight& weight : graph_.weights) {
      define(weight.value);
      if (!weight.tensor.defined() || meta_of(weight.tensor).is_symbolic() ||
          weight.tensor.dtype() != graph_.value(weight.value).dtype) {
        malformed("weight ", weight.value,
                  " does not have a tensor of its dtype and of fixed size");
      }
    }
  }

  void check_growth(const State& state, const Growth& growth) const {
    const std::optional<Shape>& sizes = graph_.value(state.value).sizes;
    if (!sizes || growth.axis >= sizes->size() || growth.bound < 1 ||
        growth.bound > Growth::kLargestBound ||
        (state.initial.defined() && state.initial.sizes().size() != sizes->size())) {
      malformed("state ", quote(state.name), " cannot grow to ", growth.bound, " along axis ",
                growth.axis);
    }
  }

  void check_nodes(const std::vector<Node>& nodes, size_t depth) {
    if (depth > kMaxBlockDepth)
      fail(ErrorKind::kLimit, "blocks are nested more than ", kMaxBlockDepth, " deep");
    for (const Node& node : nodes) {
      try {
        check_operands(node);
      } catch (const Error& error) {
        rethrow_at(node, Error(ErrorKind::kFormat, error.what()));
      }
      for (const Block& block : node.blocks) check_block(block, depth + 1);
      for (const ValueId id : node.results) {
        define(id);
        if (!node.blocks.empty()) note_symbols(id);
      }
    }
  }

  void check_operands(const Node& node) {
    if (node.op.as<ops::Assign>() != nullptr || node.op.as<ops::Fused>() != nullptr) {
      malformed(node.op.name(), " cannot be in a graph");
    }
    node.op.check_operand_count(node.operands.size());
    if (!has_right_counts(node))
      malformed(node.op.label(), " has the wrong operands, results or blocks");
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i] != kAbsent || i < node.op.signature().required) read(node.operands[i]);
    }
  }

  void check_block(const Block& block, size_t depth) {
    const size_t outer_count = in_scope_.size();
    for (const ValueId id : block.inputs) define(id);
    check_nodes(block.nodes, depth);
    for (const ValueId id : block.outputs) read(id);
    for (; in_scope_.size() > outer_count; in_scope_.pop_back())
      status(in_scope_.back()) = kOutOfScope;
  }

  Status& status(ValueId id) {
    if (id < 0 || static_cast<size_t>(id) >= status_.size())
      malformed("value ", id, " does not exist");
    return status_[static_cast<size_t>(id)];
  }

  void define(ValueId id) {
    if (status(id) != kUndefined) malformed("value ", id, " is defined twice");
    const std::optional<Shape>& sizes = graph_.value(id).sizes;
    if (sizes && sizes->size() > kMaxRank)
      malformed("value ", id, " has more than ", kMaxRank, " axes");
    status(id) = kInScope;
    in_scope_.push_back(id);
  }

  void read(ValueId id) {
    if (status(id) != kInScope) malformed("value ", id, " is read where it is not defined");
  }

  void note_symbols(ValueId id) {
    for (const Dim& size : graph_.value(id).sizes.value_or(Shape{})) {
      if (const symbolic::Symbol* symbol = symbolic::as_symbol(size)) bound_.insert(symbol->name);
    }
  }

  const Graph& graph_;
  std::vector<Status> status_;
  ValueIds in_scope_;
  std::set<std::string> bound_;
};

}  // namespace

void verify(const Graph& graph) { Verifier(graph).run(); }

}  // namespace revenant::graph
