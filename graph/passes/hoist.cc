#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>

#include "revenant/graph/passes/loop_body.h"
#include "revenant/graph/passes/matching.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::graph {
namespace {

template <typename... Structs>
bool is_one_of(const Op& op) {
  return ((op.as<Structs>() != nullptr) || ...);
}

// Goes through a Scan's block. A value there is the same at every step; or follows from the step's
// items, so that it can be stacked; or depends on what is carried, and stays.
class Hoister {
 public:
  Hoister(const LoopBody& body, bool moves_products)
      : body_(body), moves_products_(moves_products), copier_(body.graph, patch_) {
    const auto items = body.layout.sequences(body.block.inputs);
    for (size_t i = 0; i < items.size(); ++i)
      stacks_[items[i]] = copier_.get(body.layout.sequences(body.node.operands)[i]);
  }

  std::optional<Patch> run() {
    for (const Node& node : body_.block.nodes) {
      patch_.builder.set_origin(node.origin);
      if (!hoist(node)) staying_.push_back(&node);
    }
    if (staying_.size() == body_.block.nodes.size() && split_products_.empty()) return std::nullopt;
    patch_.builder.set_origin({});
    rebuild();
    return std::move(patch_);
  }

 private:
  // A product whose input joins a stacked value and another.
  struct SplitProduct {
    ValueId stacked_part;  // In the patch, for all steps.
    ValueId other;         // In the graph.
    ValueId other_weight;  // In the patch.
  };

  bool is_fixed(ValueId id) const {
    return id == kAbsent || body_.is_outer(id) || fixed_.contains(id);
  }
  bool is_stacked(ValueId id) const { return stacks_.contains(id); }
  Term stack(ValueId id) { return {&patch_.builder, stacks_.at(id)}; }
  int64_t rank(ValueId id) const { return body_.graph.rank(id).value_or(-1); }

  bool hoist(const Node& node) {
    if (std::ranges::all_of(values_read(node), [&](ValueId id) { return is_fixed(id); })) {
      copier_.copy(node);
      fixed_.insert(node.results.begin(), node.results.end());
      return true;
    }
    if (!node.blocks.empty()) return false;
    if (!std::ranges::all_of(node.operands,
                             [&](ValueId id) { return is_fixed(id) || is_stacked(id); })) {
      if (is_product(node)) split_product(node);
      return false;
    }
    const ValueIds results = for_all_steps(node);
    for (size_t i = 0; i < results.size(); ++i) stacks_[node.results[i]] = results[i];
    return !results.empty();
  }

  bool only_first_varies(const Node& node) const {
    return std::ranges::all_of(std::span(node.operands).subspan(1),
                               [&](ValueId id) { return is_fixed(id); });
  }

  bool is_product(const Node& node) const {
    return moves_products_ && is_one_of<ops::MatMul, ops::Linear, ops::QuantizedMatMul>(node.op) &&
           only_first_varies(node) && rank(node.operands[0]) >= 1 && rank(node.operands[1]) == 2 &&
           // Dynamic quantisation would find one scale for all steps.
           (node.op.as<ops::QuantizedMatMul>() == nullptr ||
            (body_.graph.dtype(node.operands[0]) != kFloat32 && operand(node, 2) == kAbsent));
  }

  // Nothing if there is no rule for the op.
  ValueIds for_all_steps(const Node& node) {
    if (is_one_of<ops::Unary, ops::Cast, ops::Copy>(node.op) || is_product(node))
      return add(node, node.op, operands_of(node));
    if (is_one_of<ops::Binary, ops::Where>(node.op)) return broadcasting(node);
    const int64_t axes = rank(node.operands[0]);
    if (const auto* gather = node.op.as<ops::Gather>();
        gather != nullptr && is_fixed(node.operands[0])) {
      const int64_t axis = gather->axis < 0 && axes > 0 ? gather->axis + axes : gather->axis;
      if (axis < 0) return {};
      return {
          Term{&patch_.builder, add(node, node.op, operands_of(node))[0]}.move_axis(axis, 0).id};
    }
    if (axes < 0) return {};
    if (node.op.as<ops::Concat>() != nullptr) {
      const bool all_vary =
          std::ranges::all_of(node.operands, [&](ValueId id) { return is_stacked(id); });
      return all_vary ? along_axis<ops::Concat>(node, axes) : ValueIds();
    }
    if (!only_first_varies(node)) return {};
    if (is_one_of<ops::Gather>(node.op)) return along_axis<ops::Gather>(node, axes);
    if (is_one_of<ops::Split>(node.op)) return along_axis<ops::Split>(node, axes);
    if (is_one_of<ops::Softmax>(node.op)) return along_axis<ops::Softmax>(node, axes);
    if (is_one_of<ops::LayerNorm>(node.op)) return along_axis<ops::LayerNorm>(node, axes);
    if (is_one_of<ops::Slice>(node.op)) return along_listed_axes(node, 3, axes);
    if (is_one_of<ops::Squeeze, ops::Reduce>(node.op)) return along_listed_axes(node, 1, axes);
    if (is_one_of<ops::Unsqueeze>(node.op))
      return along_listed_axes(node, 1, rank(node.results[0]));
    if (const auto* permute = node.op.as<ops::Permute>()) {
      Ints order = permute->order;
      if (!shift(order, axes)) return {};
      order.insert(order.begin(), 0);
      return add(node, ops::Permute{order}, operands_of(node));
    }
    return {};
  }

  ValueIds operands_of(const Node& node) {
    ValueIds operands;
    for (const ValueId id : node.operands)
      operands.push_back(is_stacked(id) ? stacks_[id] : copier_.get(id));
    return operands;
  }

  ValueIds add(const Node& node, const Op& op, ValueIds operands) {
    return patch_.builder.add_many(op, std::move(operands), node.results.size());
  }

  // Makes axes of an item those of its stack. False if there is none, or one is out of range.
  static bool shift(std::span<int64_t> axes, int64_t rank) {
    for (int64_t& axis : axes) {
      if (axis < -rank || axis >= rank) return false;
      axis += axis < 0 ? rank + 1 : 1;
    }
    return !axes.empty();
  }

  template <typename Struct>
  ValueIds along_axis(const Node& node, int64_t rank) {
    Struct op = *node.op.as<Struct>();
    return shift({&op.axis, 1}, rank) ? add(node, op, operands_of(node)) : ValueIds();
  }

  ValueIds along_listed_axes(const Node& node, size_t index, int64_t rank) {
    std::optional<Ints> axes = body_.integers(operand(node, index));
    if (!axes || !shift(*axes, rank)) return {};
    ValueIds operands = operands_of(node);
    operands[index] = patch_.builder.list(*axes);
    return add(node, node.op, operands);
  }

  // Broadcasting lines axes up from the right, so each stack needs the result's rank.
  ValueIds broadcasting(const Node& node) {
    const int64_t result_rank = rank(node.results[0]);
    if (result_rank < 0) return {};
    ValueIds operands = operands_of(node);
    for (size_t i = 0; i < operands.size(); ++i) {
      if (!is_stacked(node.operands[i])) continue;
      const int64_t own = rank(node.operands[i]);
      if (own < 0 || own > result_rank) return {};
      Ints added(static_cast<size_t>(result_rank - own));
      std::iota(added.begin(), added.end(), 1);
      operands[i] = stack(node.operands[i]).unsqueeze(added).id;
    }
    return add(node, node.op, operands);
  }

  // [x, h] * W is x * W_x + h * W_h, of which the first can be stacked.
  void split_product(const Node& node) {
    const Node* join = body_.maker(node.operands[0]);
    const auto* concat = join != nullptr ? join->op.as<ops::Concat>() : nullptr;
    if (concat == nullptr || join->operands.size() != 2 ||
        node.op.as<ops::QuantizedMatMul>() != nullptr ||
        (concat->axis != -1 && concat->axis != rank(node.operands[0]) - 1))
      return;
    const size_t side = is_stacked(join->operands[0]) ? 0 : 1;
    if (!is_stacked(join->operands[side])) return;
    const Term x = stack(join->operands[side]);
    const Term weight = copier_.term(node.operands[1]);
    const int64_t axis = node.op.as<ops::Linear>() != nullptr ? 1 : 0;
    const Term border = side == 0 ? x.size(-1) : weight.size(axis) - x.size(-1);
    const std::array parts{weight.slice(axis, 0, border), weight.slice(axis, border, INT64_MAX)};
    const Term product = x.then(node.op, {parts[side], copier_.term(operand(node, 2))});
    split_products_[&node] = {product.id, join->operands[1 - side], parts[1 - side].id};
  }

  void rebuild() {
    const Block& old = body_.block;
    ValueIds operands = copier_.get(body_.node.operands);
    std::set<ValueId> read(old.outputs.begin(), old.outputs.end());
    for (const Node* node : staying_) {
      for (const ValueId id : values_read(*node)) read.insert(id);
    }
    Block block = patch_.builder.block([&](Block& made) {
      for (const ValueId id : old.inputs) copier_.add_input(made, id);
      for (const ValueId id : read) {
        if (!is_stacked(id) || body_.maker(id) == nullptr) continue;
        operands.push_back(stacks_[id]);
        copier_.add_input(made, id);
      }
      for (const Node* node : staying_) {
        const auto split = split_products_.find(node);
        if (split == split_products_.end()) {
          copier_.copy(*node);
          continue;
        }
        const auto& [stacked_part, other, other_weight] = split->second;
        operands.push_back(stacked_part);
        made.inputs.push_back(patch_.builder.declare({patch_.builder.dtype(stacked_part)}));
        const Term rest = copier_.term(other).then(node->op, {{&patch_.builder, other_weight}});
        copier_.set(node->results[0], (rest + Term{&patch_.builder, made.inputs.back()}).id);
      }
      made.outputs = copier_.get(old.outputs);
    });
    patch_.results = copier_.add_loop(body_.node.op, operands, std::move(block), 0);
  }

  const LoopBody& body_;
  bool moves_products_;
  Patch patch_;
  Copier copier_;
  std::unordered_set<ValueId> fixed_;
  std::unordered_map<ValueId, ValueId> stacks_;
  std::vector<const Node*> staying_;
  std::unordered_map<const Node*, SplitProduct> split_products_;
};

std::optional<Patch> hoist(const GraphView& graph, const Node& node, bool moves_products) {
  if (node.op.as<Scan>() == nullptr) return std::nullopt;
  const LoopBody body(graph, node);
  return Hoister(body, moves_products).run();
}

}  // namespace

std::optional<Patch> hoist_inputs(const GraphView& graph, const Node& node) {
  return hoist(graph, node, false);
}

std::optional<Patch> hoist_products(const GraphView& graph, const Node& node) {
  return hoist(graph, node, true);
}

}  // namespace revenant::graph
