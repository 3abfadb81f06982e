#include "revenant/graph/batch_proof.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/loops.h"
#include "revenant/graph/symbols.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph {
namespace {

using enum RowVerdict;

// The graph with the signature's sizes and values in place of the declared ones.
Graph specialized(Graph graph, std::span<const TensorMeta> signature) {
  std::vector<Input> ports = graph.inputs;
  for (const State& state : graph.states) ports.push_back({state.name, state.value});
  Binder binder(graph);
  for (size_t i = 0; i < ports.size(); ++i)
    binder.bind("input", ports[i].name, ports[i].value, signature[i].dtype, signature[i].sizes);
  substitute(graph, binder);
  // A step cannot replace a default input.
  for (Weight& weight : graph.weights) weight.kind = Weight::Kind::kConstant;
  for (size_t i = ports.size(); i-- > 0;) {
    const TensorMeta& meta = signature[i];
    graph.value(ports[i].value).sizes = meta.sizes;
    if (!meta.values) continue;
    graph.weights.push_back({ports[i].value,
                             Weight::Kind::kConstant,
                             {},
                             tensor_of_values(meta.dtype, meta.sizes, *meta.values)});
    graph.inputs.erase(graph.inputs.begin() + static_cast<int64_t>(i));
  }
  return graph;
}

// A squeeze with no axes drops the batch axis too when there is one row, so its rank cannot be
// told. Many models end with one. Where only elementwise ops follow it, the outputs have the same
// elements in the same order without it.
void skip_final_squeezes(Graph& graph) {
  std::vector<bool> is_rank_needed(graph.values.size());
  const auto need = [&](const ValueIds& ids) {
    for (const ValueId id : ids) {
      if (id != kAbsent) is_rank_needed[static_cast<size_t>(id)] = true;
    }
  };
  for (const State& state : graph.states) need({state.next});
  for (Node& node : std::views::reverse(graph.nodes)) {
    const bool is_final =
        node.blocks.empty() && !is_rank_needed[static_cast<size_t>(node.results[0])];
    if (is_final && node.op.as<ops::Squeeze>() != nullptr && node.operands.size() == 1)
      node.op = ops::Identity{};
    if (is_final && (node.op.as<ops::Identity>() != nullptr ||
                     node.op.as<ops::Unary>() != nullptr || node.op.as<ops::Cast>() != nullptr))
      continue;
    need(node.operands);
    need(captured_values(node));
  }
}

class Prover {
 public:
  // `admitted` must hold of a batch's size for the graph to run at all.
  Prover(Graph& graph, Dim batch, std::vector<symbolic::Guard> admitted)
      : graph_(graph),
        batch_(std::move(batch)),
        admitted_(std::move(admitted)),
        inferred_(infer_facts(graph)),
        rows_(graph.values.size()) {}

  BatchProof run() {
    for (const Input& input : graph_.inputs) {
      const std::optional<RowPlace> place = row_after_row(declared_sizes(input.value), batch_);
      at(input.value) = {place, place.has_value()};
    }
    for (const State& state : graph_.states)
      at(state.value) = {row_after_row(declared_sizes(state.value), batch_), true};
    follow(graph_.nodes);

    BatchProof proof;
    const auto note = [&](RowVerdict verdict, const std::string& reason) {
      if (severity(verdict) <= severity(proof.verdict)) return;
      proof.verdict = verdict;
      proof.reason = reason;
    };
    for (const State& state : graph_.states) {
      if (!at(state.value).place)
        note(kUntold, text("state ", quote(state.name), " has no batch axis"));
    }
    note(doubt_.verdict, describe(doubt_, {}));
    for (const Output& output : graph_.outputs) {
      const Rows rows = read(output.value, nullptr);
      note(rows.finding.verdict, describe(rows.finding, "output " + quote(output.name)));
      proof.outputs.push_back(
          {rows.place ? std::optional(std::max<int64_t>(rows.place->inner, 1)) : std::nullopt,
           rows.holds_data});
    }
    for (const State& state : graph_.states) {
      const Rows next = read(state.next, nullptr);
      const std::optional<RowPlace>& place = at(state.value).place;
      note(next.finding.verdict, describe(next.finding, "state " + quote(state.name)));
      if (!place || !next.place || !common_place(*place, *next.place))
        note(kUntold,
             text("the next value of state ", quote(state.name), " orders its rows differently"));
    }
    return proof;
  }

 private:
  Rows& at(ValueId id) { return rows_[static_cast<size_t>(id)]; }
  const Shape& declared_sizes(ValueId id) const { return graph_.value(id).sizes.value(); }
  const TensorMeta* meta_of(ValueId id) const {
    if (id == kAbsent || !inferred_.facts[static_cast<size_t>(id)]) return nullptr;
    return &inferred_.facts[static_cast<size_t>(id)]->meta;
  }
  bool has_values(ValueId id) const { return meta_of(id) != nullptr && meta_of(id)->values; }

  // Such as "'head' (softmax of float32[batch, 4]) combines the rows".
  std::string describe(const RowFinding& finding, const std::string& otherwise) const {
    const Node* node = finding.node;
    if (node == nullptr) return text(otherwise, ' ', finding.reason);
    std::string op(node->op.label());
    if (!node->operands.empty() && meta_of(node->operands[0]) != nullptr)
      op += text(" of ", *meta_of(node->operands[0]));
    return text(node->origin.empty() ? op : text(printable(node->origin), " (", op, ")"), ' ',
                finding.reason);
  }

  // The rows of a value whose elements `reader` computes with. The size of the batch may go into
  // other sizes, but not into data.
  Rows read(ValueId id, const Node* reader) {
    if (id == kAbsent) return {};
    Rows rows = at(id);
    if (has_values(id) && std::ranges::any_of(*meta_of(id)->values, &Dim::is_symbolic))
      rows.finding.worsen({kUntold, reader, "depends on the size of the batch"});
    return rows;
  }

  void define(ValueId id, Rows rows, const Node& node) {
    if (meta_of(id) == nullptr) {
      rows.place.reset();
      rows.finding.worsen({kUntold, &node, "has sizes that cannot be told in advance"});
    }
    at(id) = meta_of(id) != nullptr ? fit_to_sizes(rows, meta_of(id)->sizes, batch_, node) : rows;
  }

  bool holds_for_every_batch(const symbolic::Guard& guard) const {
    if (symbolic::prove(guard) == true) return true;
    const symbolic::Symbol& symbol = *symbolic::as_symbol(batch_);
    symbolic::Bindings bindings = {{symbol.name, 0}};
    const auto holds = [&](const symbolic::Guard& each) {
      return symbolic::holds(each, bindings) == true;
    };
    for (int64_t& size = bindings.begin()->second = 1; size <= symbol.range.max; ++size) {
      if (std::ranges::all_of(admitted_, holds) && !holds(guard)) return false;
    }
    return true;
  }

  void follow(const std::vector<Node>& nodes) {
    for (const Node& node : nodes) {
      const auto [first, last] = inferred_.assumptions.equal_range(&node);
      if (!std::all_of(first, last,
                       [&](auto& entry) { return holds_for_every_batch(entry.second); }))
        doubt_.worsen({kUntold, &node, "acts differently at some sizes of the batch"});
      if (node.blocks.empty()) {
        follow_op(node);
      } else if (node.op.as<If>() != nullptr) {
        follow_if(node);
      } else if (node.op.as<Loop>() != nullptr) {
        follow_loop(node);
      } else {
        follow_scan(node);
      }
    }
  }

  void follow_op(const Node& node) {
    const bool gives_sizes = has_values(node.results[0]);
    std::vector<Rows> operands;
    std::vector<const TensorMeta*> in;
    bool is_known = true;
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const ValueId id = node.operands[i];
      const bool is_size = id != kAbsent && (gives_sizes || node.op.signature().is_host(i));
      operands.push_back(is_size ? at(id) : read(id, &node));
      in.push_back(meta_of(id));
      is_known = is_known && (id == kAbsent || in.back() != nullptr);
      if (is_known && id != kAbsent && node.op.signature().is_host(i)) is_known = has_values(id);
    }
    Metas out;
    for (const ValueId id : node.results) {
      if (meta_of(id) != nullptr) out.push_back(*meta_of(id));
    }
    const bool reads_data = !node.op.signature().is_meta_only;
    if (reads_data && is_known && out.size() == node.results.size()) {
      const std::vector<Rows> results = follow_rows(node, operands, in, out, batch_);
      for (size_t i = 0; i < results.size(); ++i) at(node.results[i]) = results[i];
      return;
    }
    Rows rows;
    for (size_t i = 0; reads_data && i < operands.size(); ++i) rows.depend_on(operands[i]);
    for (const ValueId id : node.results) define(id, rows, node);
  }

  // Makes `rows` describe `other` too, for a value that may be either.
  static void merge(Rows& rows, const Rows& other, const Node& node) {
    rows.depend_on(other);
    if (rows.place == other.place) return;
    rows.place = rows.place && other.place ? common_place(*rows.place, *other.place) : std::nullopt;
    if (!rows.place) rows.finding.worsen({kUntold, &node, "orders the rows in more than one way"});
  }

  void follow_if(const Node& node) {
    const ValueId condition = node.operands[0];
    const Rows choice = read(condition, &node);
    const Shape* known = has_values(condition) ? &*meta_of(condition)->values : nullptr;
    if (known != nullptr && known->size() == 1 && !known->front().is_symbolic()) {
      const Block& taken = node.blocks[known->front().same_as(0) ? 1 : 0];
      follow(taken.nodes);
      for (size_t i = 0; i < node.results.size(); ++i) {
        const ValueId source = taken.outputs[i];
        define(node.results[i], has_values(node.results[i]) ? at(source) : read(source, &node),
               node);
      }
      return;
    }
    for (const Block& branch : node.blocks) follow(branch.nodes);
    for (size_t i = 0; i < node.results.size(); ++i) {
      Rows rows = read(node.blocks[0].outputs[i], &node);
      merge(rows, read(node.blocks[1].outputs[i], &node), node);
      rows.depend_on(choice);
      define(node.results[i], rows, node);
    }
  }

  // Follows the body until `carried`, which are its inputs, also describe the `next` values that it
  // gives. `crossing` is what befalls data that is carried on with no batch axis.
  void settle(const Node& node, std::span<const ValueId> carried, std::span<const ValueId> initial,
              std::span<const ValueId> next, const RowFinding& crossing = {}) {
    // What an earlier visit found stays, so that nested loops do not start over each time.
    const bool is_first_visit = visited_loops_.insert(&node).second;
    for (size_t i = 0; i < carried.size(); ++i) {
      if (is_first_visit) at(carried[i]) = read(initial[i], &node);
      merge(at(carried[i]), read(initial[i], &node), node);
    }
    for (bool has_changed = true; std::exchange(has_changed, false);) {
      follow(node.blocks[0].nodes);
      for (size_t i = 0; i < carried.size(); ++i) {
        const Rows before = at(carried[i]);
        Rows after = before;
        merge(after, read(next[i], &node), node);
        if (after.holds_data && !after.place) after.finding.worsen(crossing);
        has_changed |= after.place != before.place || after.holds_data != before.holds_data ||
                       after.finding.verdict != before.finding.verdict;
        at(carried[i]) = after;
      }
    }
  }

  // A loop's results are what it carried, then its `items` stacked along a new first axis.
  void define_loop_results(const Node& node, std::span<const ValueId> carried,
                           std::span<const ValueId> items, const Rows& trip_count) {
    for (size_t i = 0; i < node.results.size(); ++i) {
      const bool is_stacked = i >= carried.size();
      Rows rows = is_stacked ? read(items[i - carried.size()], &node) : at(carried[i]);
      if (is_stacked && rows.place) ++rows.place->axis;
      rows.depend_on(trip_count);
      define(node.results[i], rows, node);
    }
  }

  void follow_loop(const Node& node) {
    const Block& body = node.blocks[0];
    const LoopLayout layout = LoopLayout::of(node);
    // The condition is carried like the values after it.
    settle(node, std::span(body.inputs).subspan(LoopLayout::kCondition),
           std::span(node.operands).subspan(LoopLayout::kCondition), body.outputs);
    Rows trip_count = read(node.operands[LoopLayout::kTripCount], &node);
    trip_count.depend_on(at(body.inputs[LoopLayout::kCondition]));
    // A loop that runs until every row is done often leaves the finished ones alone.
    if (severity(trip_count.finding.verdict) > severity(kUntold))
      trip_count.finding = {kUntold, &node, "runs for as long as the whole batch asks"};
    define_loop_results(node, layout.carried_inputs(body.inputs), layout.items(body.outputs),
                        trip_count);
  }

  void follow_scan(const Node& node) {
    const Block& body = node.blocks[0];
    const LoopLayout layout = LoopLayout::of(node);
    const auto carried = layout.carried_inputs(body.inputs);
    Rows trip_count;
    RowFinding crossing;
    for (size_t i = layout.first_sequence(); i < node.operands.size(); ++i) {
      Rows item = read(node.operands[i], &node);
      const TensorMeta* sequence = meta_of(node.operands[i]);
      if (sequence == nullptr || sequence->sizes.empty() || sequence->sizes[0].is_symbolic())
        trip_count.finding = {kUntold, &node, "steps through the rows"};
      if (item.place && item.place->axis == 0) {
        if (item.holds_data)
          crossing = {kMixed, &node, "carries a state from each row to the next"};
        item.place.reset();
      }
      if (item.place) --item.place->axis;
      at(body.inputs[i]) = item;
    }
    settle(node, carried, node.operands, body.outputs, crossing);
    define_loop_results(node, carried, layout.items(body.outputs), trip_count);
  }

  const Graph& graph_;
  Dim batch_;
  std::vector<symbolic::Guard> admitted_;
  InferredFacts inferred_;
  std::vector<Rows> rows_;  // By value.
  std::set<const Node*> visited_loops_;
  // Set where the inferred sizes hold for only some batches, which puts every value in doubt.
  RowFinding doubt_;
};

}  // namespace

BatchProof prove_rows_apart(const Graph& graph, std::span<const TensorMeta> signature,
                            const Dim& batch) {
  // From 1, which each row is compared with. With no example, no comparison is decided by guessing.
  const symbolic::Symbol& given = *symbolic::as_symbol(batch);
  const Dim symbol(given.name, {1, given.range.max});
  Metas general(signature.begin(), signature.end());
  for (TensorMeta& meta : general) {
    for (Dim& size : meta.sizes)
      size = symbolic::substitute(size, [&](const auto& /*batch*/) { return symbol; });
  }
  std::vector<symbolic::Guard> admitted;
  Graph special = [&] {
    const symbolic::GuardScope scope;
    Graph made = specialized(graph, general);
    admitted = scope.guards();
    return made;
  }();
  skip_final_squeezes(special);
  // An empty scope, so that nothing which the caller assumes is taken as proved.
  const symbolic::GuardScope scope;
  return Prover(special, symbol, std::move(admitted)).run();
}

}  // namespace revenant::graph
