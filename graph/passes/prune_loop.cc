#include <algorithm>
#include <unordered_set>

#include "revenant/graph/passes/loop_body.h"
#include "revenant/graph/passes/passes.h"

namespace revenant::graph {
namespace {

// For each of the loop's results, whether the loop must still make it.
std::vector<bool> needed_results(const LoopBody& body) {
  const LoopLayout& layout = body.layout;
  const auto inputs = layout.carried_inputs(body.block.inputs);
  const auto outputs = std::span(body.block.outputs).subspan(layout.first_carried_output());
  std::unordered_map<ValueId, size_t> carried_index;
  for (size_t i = 0; i < inputs.size(); ++i) carried_index[inputs[i]] = i;

  std::vector<bool> is_needed(outputs.size());
  ValueIds pending;
  const auto need = [&](size_t i) {
    if (i < inputs.size() && outputs[i] == inputs[i]) return;
    is_needed[i] = true;
    pending.push_back(outputs[i]);
  };
  if (!layout.is_scan) pending.push_back(body.block.outputs[LoopLayout::kNextCondition]);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (body.graph.reader_count(body.node.results[i]) > 0) need(i);
  }
  for (std::unordered_set<ValueId> seen; !pending.empty();) {
    const ValueId id = pending.back();
    pending.pop_back();
    if (!seen.insert(id).second) continue;
    if (carried_index.contains(id)) need(carried_index[id]);
    if (const Node* maker = body.maker(id))
      std::ranges::copy(values_read(*maker), std::back_inserter(pending));
  }
  return is_needed;
}

}  // namespace

std::optional<Patch> prune_loop(const GraphView& graph, const Node& node) {
  if (node.op.as<Loop>() == nullptr && node.op.as<Scan>() == nullptr) return std::nullopt;
  const LoopBody body(graph, node);
  const LoopLayout& layout = body.layout;
  const std::vector<bool> is_needed = needed_results(body);
  // A loop that makes nothing is kept, since it may still fail, or not end.
  const auto count = static_cast<size_t>(std::ranges::count(is_needed, true));
  if (count == is_needed.size() || count == 0) return std::nullopt;

  Patch patch;
  Copier copier(graph, patch);
  ValueIds operands;
  const size_t first = layout.first_carried_input();
  Block block = patch.builder.block([&](Block& made) {
    for (size_t i = 0; i < node.operands.size(); ++i) {
      const ValueId operand = copier.get(node.operands[i]);
      // What reads a value that is never needed is dead itself.
      if (i >= first && i < layout.first_sequence() && !is_needed[i - first]) {
        copier.set(body.block.inputs[i], operand);
        continue;
      }
      operands.push_back(operand);
      copier.add_input(made, body.block.inputs[i]);
    }
    for (const Node& inner : body.block.nodes) copier.copy(inner);
    for (size_t i = 0; i < body.block.outputs.size(); ++i) {
      if (i < layout.first_carried_output() || is_needed[i - layout.first_carried_output()])
        made.outputs.push_back(copier.get(body.block.outputs[i]));
    }
  });
  const auto carried =
      static_cast<int64_t>(layout.carried + operands.size() - node.operands.size());
  const ValueIds results = copier.add_loop(layout.is_scan ? Op(Scan{carried}) : node.op, operands,
                                           std::move(block), layout.first_carried_output());
  auto next = results.begin();
  for (size_t i = 0; i < is_needed.size(); ++i) {
    if (is_needed[i]) {
      patch.results.push_back(*next++);
    } else {
      patch.results.push_back(i < layout.carried
                                  ? copier.get(node.operands[first + i])
                                  : patch.builder.scalar(0, graph.dtype(node.results[i])));
    }
  }
  return patch;
}

}  // namespace revenant::graph
