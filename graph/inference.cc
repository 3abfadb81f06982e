#include "revenant/graph/inference.h"

#include <algorithm>
#include <array>
#include <set>

#include "revenant/base/text.h"
#include "revenant/graph/facts.h"
#include "revenant/graph/loops.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::graph {
namespace {

// Nothing where even the rank is unknown.
using Known = std::optional<Fact>;
using Knowns = std::vector<Known>;

Known shaped(DType dtype, const Shape& sizes) { return Fact{TensorMeta::dense(dtype, sizes)}; }

// Keeps what is assumed inside a block from being believed outside it.
class Assumptions {
 public:
  Assumptions() : count_(symbolic::GuardScope::current()->guards().size()) {}
  ~Assumptions() { symbolic::GuardScope::current()->truncate(count_); }
  Assumptions(const Assumptions&) = delete;
  Assumptions& operator=(const Assumptions&) = delete;

 private:
  size_t count_;
};

class Inference {
 public:
  Inference(Graph& graph, bool strict, std::string_view guided = {})
      : graph_(graph), strict_(strict), guided_(guided), known_(graph.values.size()) {}

  InferredFacts run() {
    for (const symbolic::Symbol& symbol : symbols_read(graph_)) taken_names_.insert(symbol.name);
    for (const Input& input : graph_.inputs) set_declared(input.value);
    for (const State& state : graph_.states) set_declared(state.value);
    for (const Weight& weight : graph_.weights) {
      Fact fact = Fact::of(weight.tensor);
      // Large weights say nothing about sizes, and one that a caller may replace says nothing at
      // all.
      if (weight.kind == Weight::Kind::kDefaultInput) fact.meta.values.reset();
      if (weight.kind == Weight::Kind::kDefaultInput || fact.meta.nbytes() > kMostFoldedBytes)
        fact.constant = {};
      known(weight.value) = std::move(fact);
    }
    for (const Node& node : graph_.nodes) {
      try {
        infer(node);
      } catch (const Error& error) {
        if (strict_) rethrow_at(node, error);
        set(node.results, Knowns(node.results.size()));
      }
    }
    return {std::move(known_), std::move(assumptions_)};
  }

 private:
  static constexpr int64_t kMostFoldedBytes = 2048;
  // Loops are inferred more than once, so nested ones need a bound on the work.
  static constexpr int kMostRepeatedDepth = 3;

  Known& known(ValueId id) { return known_[static_cast<size_t>(id)]; }

  Dim fresh() {
    for (;;) {
      Dim symbol = symbolic::fresh_symbol();
      if (!taken_names_.contains(symbolic::as_symbol(symbol)->name)) return symbol;
    }
  }

  void set_declared(ValueId id) {
    const Value& value = graph_.value(id);
    if (!value.sizes) return;
    std::vector<symbolic::Symbol> symbols;
    for (const Dim& size : *value.sizes) symbolic::collect_symbols(size, symbols);
    for (const symbolic::Symbol& symbol : symbols) taken_names_.insert(symbol.name);
    // Examples would decide comparisons that other inputs answer differently.
    Shape sizes;
    for (const Dim& size : *value.sizes) {
      sizes.push_back(symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
        return Dim(symbol.name, {symbol.range.min, symbol.range.max,
                                 symbol.name == guided_ ? symbol.range.example : std::nullopt});
      }));
    }
    known(id) = shaped(value.dtype, sizes);
  }

  void set(const ValueIds& ids, Knowns facts) {
    for (size_t i = 0; i < ids.size(); ++i) {
      if (facts[i]) graph_.value(ids[i]).sizes = facts[i]->meta.sizes;
      known(ids[i]) = std::move(facts[i]);
    }
  }

  Knowns get(std::span<const ValueId> ids) {
    Knowns facts;
    for (const ValueId id : ids) facts.push_back(id == kAbsent ? std::nullopt : known(id));
    return facts;
  }

  void infer(const Node& node) {
    if (node.blocks.empty()) return set(node.results, infer_op(node));
    Knowns results = node.op.as<If>() != nullptr ? infer_if(node) : infer_loop(node);
    for (size_t i = 0; i < results.size(); ++i) keep_read_symbols(node.results[i], results[i]);
    set(node.results, std::move(results));
  }

  // A result that binds a symbol which the graph reads must go on doing so.
  void keep_read_symbols(ValueId id, Known& result) {
    const Value& value = graph_.value(id);
    if (value.sizes &&
        std::ranges::any_of(*value.sizes,
                            [&](const Dim& size) {
                              const symbolic::Symbol* symbol = symbolic::as_symbol(size);
                              return symbol != nullptr && symbolic::is_fresh(*symbol) &&
                                     taken_names_.contains(symbol->name);
                            }) &&
        uses_fresh_) {
      result = shaped(value.dtype, *value.sizes);
    }
  }

  Knowns infer_op(const Node& node) {
    std::vector<const Fact*> operands;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      if (node.operands[i] == kAbsent) {
        operands.push_back(nullptr);
        continue;
      }
      Known& operand = known(node.operands[i]);
      if (!operand) return Knowns(node.results.size());
      if (node.op.signature().is_host(i)) name_unknown_values(*operand);
      operands.push_back(&*operand);
    }
    try {
      const size_t assumed_before = scope_.guards().size();
      std::vector<Fact> facts = apply(node.op, operands, kMostFoldedBytes);
      check_result_count(node, facts.size());
      for (const symbolic::Guard& guard : std::span(scope_.guards()).subspan(assumed_before))
        assumptions_.emplace(&node, guard);
      return {std::make_move_iterator(facts.begin()), std::make_move_iterator(facts.end())};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kSymbolic) throw;
      return Knowns(node.results.size());
    }
  }

  // Unknown sizes still tell a rank.
  void name_unknown_values(Fact& operand) {
    const Dim count = operand.meta.numel();
    if (operand.meta.values || operand.constant.defined() || count.is_symbolic() ||
        count > kMaxKnownValues)
      return;
    Shape values;
    while (values.size() < count) values.push_back(fresh());
    operand.meta.values = std::move(values);
  }

  // The block's outputs, or nothing if its shapes are invalid, as those of an untaken branch may
  // be.
  std::optional<Knowns> infer_block(const Block& block, Knowns inputs) {
    const Assumptions assumptions;
    set(block.inputs, std::move(inputs));
    try {
      for (const Node& node : block.nodes) infer(node);
    } catch (const Error& error) {
      block_error_ = error;
      return std::nullopt;
    }
    return get(block.outputs);
  }

  Known merged(const Known& a, const Known& b) {
    if (!a || !b || a->meta.rank() != b->meta.rank()) return std::nullopt;
    Shape sizes = a->meta.sizes;
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if (!sizes[axis].same_as(b->meta.sizes[axis])) sizes[axis] = fresh();
    }
    return shaped(a->meta.dtype, sizes);
  }

  std::optional<int64_t> known_number(ValueId id) {
    if (id == kAbsent) return std::nullopt;
    const Known& fact = known(id);
    if (!fact || !fact->meta.values || fact->meta.values->size() != 1) return std::nullopt;
    const Dim& value = fact->meta.values->front();
    return value.is_symbolic() ? std::nullopt : std::optional(value.value());
  }

  Knowns infer_if(const Node& node) {
    const std::optional<int64_t> condition = known_number(node.operands[0]);
    // The branch that is known to run goes last, so that an error is its own.
    const size_t last = condition && *condition != 0 ? 0 : 1;
    std::array<std::optional<Knowns>, 2> branches;
    for (const size_t i : {1 - last, last}) branches[i] = infer_block(node.blocks[i], {});
    if (condition) branches[1 - last].reset();
    const auto& [then, otherwise] = branches;
    // With no valid branch to take, the block around this node is invalid too.
    if (!then && !otherwise) throw Error(block_error_);
    if (!then || !otherwise) return then ? *then : *otherwise;
    Knowns results;
    for (size_t i = 0; i < node.results.size(); ++i)
      results.push_back(merged((*then)[i], (*otherwise)[i]));
    return results;
  }

  static Known without_first_axis(const Known& sequence) {
    if (!sequence || sequence->meta.sizes.empty()) return std::nullopt;
    return Fact{item_of(sequence->meta)};
  }

  // Infers the block until the carried values' sizes stop changing, and gives its outputs.
  std::optional<Knowns> settle(const Block& block, const LoopLayout& layout, Knowns& inputs) {
    // The first round tries the initial sizes, the second gives those that changed a symbol, and
    // the last gives up on them.
    constexpr int kLastRound = 2;
    for (int round = 0;; ++round) {
      const bool is_last = round == kLastRound || loop_depth_ > kMostRepeatedDepth;
      for (Known& input : layout.carried_inputs(inputs))
        input = is_last || !input ? std::nullopt : shaped(input->meta.dtype, input->meta.sizes);
      for (const ValueId id : layout.carried_inputs(block.inputs)) graph_.value(id).sizes.reset();
      const std::optional<Knowns> outputs = infer_block(block, inputs);
      if (!outputs || is_last ||
          !widen(layout.carried_inputs(inputs), layout.carried_outputs(*outputs), round)) {
        return outputs;
      }
    }
  }

  // Makes `inputs` cover `outputs` too. False if they already did.
  bool widen(std::span<Known> inputs, std::span<const Known> outputs, int round) {
    bool changed = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!inputs[i]) continue;
      const Shape& before = inputs[i]->meta.sizes;
      const auto covers = [&](const Dim& in, const Dim& out) {
        const symbolic::Symbol* symbol = symbolic::as_symbol(in);
        return in.same_as(out) || (round > 0 && symbol != nullptr && symbolic::is_fresh(*symbol));
      };
      if (outputs[i] && std::ranges::equal(before, outputs[i]->meta.sizes, covers)) continue;
      inputs[i] = merged(inputs[i], outputs[i]);
      changed = true;
    }
    return changed;
  }

  // How often a Loop whose body has been inferred runs, if only its count can end it.
  std::optional<Dim> trip_count(const Node& node) {
    const ValueId count = node.operands[LoopLayout::kTripCount];
    const ValueId condition = node.operands[LoopLayout::kCondition];
    const bool always_goes_on =
        condition == kAbsent ||
        (known_number(condition) == 1 &&
         known_number(node.blocks[0].outputs[LoopLayout::kNextCondition]) == 1);
    if (!always_goes_on || count == kAbsent || !known(count)) return std::nullopt;
    const std::optional<Shape>& values = known(count)->meta.values;
    return values && values->size() == 1 ? std::optional(max(values->front(), 0)) : std::nullopt;
  }

  Knowns infer_loop(const Node& node) {
    const LoopLayout layout = LoopLayout::of(node);
    Knowns inputs = get(node.operands);
    if (!layout.is_scan) {
      inputs[LoopLayout::kIteration] = shaped(kInt64, {});
      // Where there is a condition, the body runs only while it holds.
      inputs[LoopLayout::kCondition] =
          node.operands[LoopLayout::kCondition] == kAbsent ? shaped(kBool, {}) : Fact::of_true();
    }
    std::optional<Dim> length;
    for (Known& sequence : layout.sequences(inputs)) {
      if (sequence && !sequence->meta.sizes.empty()) length = sequence->meta.sizes[0];
      sequence = without_first_axis(sequence);
    }
    ++loop_depth_;
    const std::optional<Knowns> outputs = settle(node.blocks[0], layout, inputs);
    --loop_depth_;
    if (!outputs) return Knowns(node.results.size());
    if (!layout.is_scan) length = trip_count(node);
    if (!length) length = fresh();
    const auto carried = layout.carried_inputs(inputs);
    Knowns results(carried.begin(), carried.end());
    for (const Known& item : layout.items(*outputs))
      results.push_back(item ? Known(Fact{stacked(item->meta, *length)}) : std::nullopt);
    return results;
  }

  Graph& graph_;
  bool strict_;
  std::string_view guided_;
  bool uses_fresh_ = uses_fresh_symbols(graph_);
  int loop_depth_ = 0;
  Error block_error_{ErrorKind::kArgument, {}};  // Why the last invalid block was.
  symbolic::GuardScope scope_;
  Knowns known_;
  std::multimap<const Node*, symbolic::Guard> assumptions_;
  std::set<std::string> taken_names_;
};

}  // namespace

void infer_sizes(Graph& graph, bool strict) {
  verify(graph);
  Inference(graph, strict).run();
}

InferredFacts infer_facts(Graph& graph, std::string_view guided) {
  return Inference(graph, false, guided).run();
}

}  // namespace revenant::graph
