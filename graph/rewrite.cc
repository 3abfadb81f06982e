#include "revenant/graph/rewrite.h"

#include <algorithm>
#include <utility>

#include "revenant/graph/certain_ranks.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::graph {
namespace {

// Calls `visit` on a reference to each value that the node reads, in its blocks too.
void for_each_read(Node& node, absl::FunctionRef<void(ValueId&)> visit) {
  for (ValueId& id : node.operands) {
    if (id != kAbsent) visit(id);
  }
  for (Block& block : node.blocks) {
    for (Node& inner : block.nodes) for_each_read(inner, visit);
    std::ranges::for_each(block.outputs, visit);
  }
}

// The same for each value that the node defines.
void for_each_definition(Node& node, absl::FunctionRef<void(ValueId&)> visit) {
  std::ranges::for_each(node.results, visit);
  for (Block& block : node.blocks) {
    std::ranges::for_each(block.inputs, visit);
    for (Node& inner : block.nodes) for_each_definition(inner, visit);
  }
}

class Rewriter final : public GraphView {
 public:
  // `ranks` is empty if they have not been worked out.
  Rewriter(Graph& graph, Pass pass, const Ranks& ranks)
      : graph_(graph), pass_(pass), has_ranks_(!ranks.empty()), entries_(graph.values.size()) {
    for (size_t i = 0; i < ranks.size(); ++i) entries_[i].rank = ranks[i];
    for (size_t i = 0; i < graph.weights.size(); ++i) at(graph.weights[i].value).weight = i;
    for (Node& node : graph.nodes) retain_operands(node);
    for (const ValueId id : live_out(graph)) ++at(id).readers;
  }

  void run() {
    rewrite_block(graph_.nodes);
    for (Output& output : graph_.outputs) follow(output.value);
    for (State& state : graph_.states) follow(state.next);
    for (Input& input : graph_.inputs) follow(input.written);
    if (has_patched_) remove_dead_code(graph_);
  }

  bool has_patched() const { return has_patched_; }
  bool lacked_ranks() const { return lacked_ranks_; }

  DType dtype(ValueId value) const override { return graph_.value(value).dtype; }
  size_t reader_count(ValueId value) const override { return at(value).readers; }
  size_t block_number() const override { return block_.number; }

  const Node* producer(ValueId value) const override {
    return at(value).block == block_.number ? maker(value) : nullptr;
  }

  Tensor constant(ValueId value) const override {
    if (value == kAbsent) return {};
    if (const std::optional<size_t> index = at(value).weight) {
      const Weight& weight = graph_.weights[*index];
      const bool is_readable = !weight.tensor.is_fake() && weight.tensor.device() == kCpu;
      return is_fixed(weight) && is_readable ? weight.tensor : Tensor();
    }
    const auto* sizes = maker(value) != nullptr ? maker(value)->op.as<ops::Sizes>() : nullptr;
    if (sizes == nullptr || std::ranges::any_of(sizes->values, &Dim::is_symbolic)) return {};
    return tensor_of_values(kInt64, {sizes->values.size()}, sizes->values);
  }

  std::optional<int64_t> rank(ValueId value) const override {
    if (!has_ranks_) lacked_ranks_ = true;
    return at(value).rank;
  }

 private:
  struct Entry {
    ValueId replacement = kAbsent;
    size_t readers = 0;
    std::optional<size_t> weight;  // Its place in Graph::weights.
    // The node that makes it is (*nodes)[node]. Null once that is dead, or its block has ended.
    std::vector<Node>* nodes = nullptr;
    size_t node = 0;
    size_t block = 0;
    std::optional<int64_t> rank;
  };
  struct OpenBlock {
    std::vector<Node>* done = nullptr;
    size_t number = 0;
  };

  static bool is_fixed(const Weight& weight) {
    return weight.kind == Weight::Kind::kConstant && weight.names.empty();
  }

  Entry& at(ValueId id) { return entries_[static_cast<size_t>(id)]; }
  const Entry& at(ValueId id) const { return entries_[static_cast<size_t>(id)]; }

  Node* maker(ValueId id) const {
    return at(id).nodes != nullptr ? &(*at(id).nodes)[at(id).node] : nullptr;
  }

  void follow(ValueId& id) {
    if (id != kAbsent && at(id).replacement != kAbsent) id = at(id).replacement;
  }

  void rewrite_block(std::vector<Node>& nodes) {
    std::vector<Node> done;
    done.reserve(nodes.size());
    const OpenBlock outer = std::exchange(block_, {&done, ++block_count_});
    for (Node& node : nodes) {
      for (ValueId& id : node.operands) follow(id);
      for (Block& block : node.blocks) {
        rewrite_block(block.nodes);
        for (ValueId& id : block.outputs) follow(id);
      }
      if (std::optional<Patch> patch = pass_(*this, node)) {
        apply(*patch, node);
      } else {
        keep(std::move(node));
      }
    }
    for (const Node& node : done) {
      for (const ValueId id : node.results) at(id).nodes = nullptr;
    }
    block_ = outer;
    nodes = std::move(done);
  }

  void keep(Node node) {
    for (const ValueId id : node.results) {
      at(id).nodes = block_.done;
      at(id).node = block_.done->size();
      at(id).block = block_.number;
    }
    block_.done->push_back(std::move(node));
  }

  void apply(Patch& patch, Node& replaced) {
    has_patched_ = true;
    Graph part = patch.builder.finish();
    const auto first_new = static_cast<ValueId>(graph_.values.size());
    const ValueIds ids = add_values(part, patch.taps);
    const auto renumber = [&](ValueId& id) { id = ids[static_cast<size_t>(id)]; };
    for (Weight& weight : part.weights) {
      renumber(weight.value);
      at(weight.value).weight = graph_.weights.size();
      graph_.weights.push_back(std::move(weight));
    }
    for (Node& node : part.nodes) {
      for_each_read(node, renumber);
      for_each_definition(node, renumber);
      retain_operands(node);
      if (node.origin.empty()) node.origin = replaced.origin;
      keep(std::move(node));
    }
    for (size_t i = 0; i < replaced.results.size(); ++i) {
      const ValueId old = replaced.results[i];
      const ValueId id = ids[static_cast<size_t>(patch.results.at(i))];
      at(old).replacement = id;
      at(id).readers += std::exchange(at(old).readers, 0);
      if (id < first_new) continue;
      at(id).rank = at(old).rank;
      graph_.value(id).label = graph_.value(old).label;
      if (!graph_.value(id).sizes) graph_.value(id).sizes = graph_.value(old).sizes;
    }
    release_operands(replaced);
  }

  // Gives the graph's number for each of the patch's values.
  ValueIds add_values(Graph& part, const ValueIds& taps) {
    ValueIds ids(part.values.size(), kAbsent);
    for (size_t i = 0; i < taps.size(); ++i)
      ids[static_cast<size_t>(part.inputs[i].value)] = taps[i];
    for (size_t i = 0; i < ids.size(); ++i) {
      if (ids[i] != kAbsent) continue;
      ids[i] = static_cast<ValueId>(graph_.values.size());
      graph_.values.push_back(std::move(part.values[i]));
    }
    entries_.resize(graph_.values.size());
    return ids;
  }

  void retain_operands(Node& node) {
    for_each_read(node, [&](ValueId id) { ++at(id).readers; });
  }

  // Keeps the counts true for the nodes that follow, and frees a constant as soon as nothing reads
  // it, so that a chain of folds holds one large tensor at a time.
  void release_operands(Node& node) {
    ValueIds released;
    const auto release = [&](ValueId id) { released.push_back(id); };
    for_each_read(node, release);
    while (!released.empty()) {
      const ValueId id = released.back();
      released.pop_back();
      if (--at(id).readers > 0) continue;
      if (const std::optional<size_t> index = at(id).weight) {
        if (is_fixed(graph_.weights[*index])) graph_.weights[*index].tensor = {};
      } else if (Node* dead = maker(id); dead != nullptr && is_unread(*dead)) {
        for (const ValueId result : dead->results) at(result).nodes = nullptr;
        for_each_read(*dead, release);
      }
    }
  }

  // A node with blocks may be needed for a size that it binds, so remove_dead_code decides on it.
  bool is_unread(const Node& node) const {
    return node.blocks.empty() &&
           std::ranges::all_of(node.results, [&](ValueId id) { return at(id).readers == 0; });
  }

  Graph& graph_;
  Pass pass_;
  bool has_ranks_;
  mutable bool lacked_ranks_ = false;
  bool has_patched_ = false;
  std::vector<Entry> entries_;  // By value.
  OpenBlock block_;
  size_t block_count_ = 0;
};

}  // namespace

bool rewrite(Graph& graph, Pass pass) {
  const RealMode real;
  Rewriter first(graph, pass, {});
  first.run();
  bool has_patched = first.has_patched();
  // Most passes over most graphs ask for no rank, so ranks are worked out only for a second try.
  if (first.lacked_ranks()) {
    Rewriter second(graph, pass, certain_ranks(graph));
    second.run();
    has_patched = has_patched || second.has_patched();
  }
  if (after_each_pass != nullptr) after_each_pass(graph);
  return has_patched;
}

}  // namespace revenant::graph
