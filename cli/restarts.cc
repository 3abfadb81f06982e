#include "revenant/cli/restarts.h"

#include <algorithm>
#include <string>
#include <vector>

#include "revenant/base/text.h"
#include "revenant/cli/terminal.h"
#include "revenant/graph/loops.h"
#include "revenant/graph/program_access.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::cli {
namespace {

// Follows the states' values through a graph, and lists the layers that they do not start.
class RestartFinder {
 public:
  explicit RestartFinder(const graph::Graph& graph) : is_carried_(graph.values.size()) {
    for (const graph::State& state : graph.states) {
      if (state.name == graph::kSeedState) continue;
      is_carried_[state.value] = true;
      has_state_ = true;
    }
    follow(graph.nodes, false);
  }

  const std::vector<std::string>& restarted() const { return restarted_; }

 private:
  bool is_carried(ValueId value) const { return value != kAbsent && is_carried_[value]; }

  bool any_is_carried(std::span<const ValueId> values) const {
    return std::ranges::any_of(values, [&](ValueId value) { return is_carried(value); });
  }

  bool restarts(const graph::Node& node) const {
    if (node.op.as<graph::Scan>() != nullptr) {
      const auto initial = graph::LoopLayout::of(node).carried_inputs(node.operands);
      return !initial.empty() && !any_is_carried(initial);
    }
    using ops::Recurrent;
    const auto* layer = node.op.as<Recurrent>();
    if (layer == nullptr) return false;
    // In a model that was written to stream, such a layer runs along another axis than time.
    if (has_state_ && layer->direction != Recurrent::Direction::kForward) return false;
    const auto starts_afresh = [&](size_t operand) {
      return operand >= node.operands.size() || !is_carried(node.operands[operand]);
    };
    return starts_afresh(Recurrent::kH0) ||
           (layer->cell == Recurrent::Cell::kLstm && starts_afresh(Recurrent::kC0));
  }

  // A layer inside a loop is part of that loop's step, so only the loop is judged.
  void follow(const std::vector<graph::Node>& nodes, bool is_in_loop) {
    for (const graph::Node& node : nodes) {
      if (!is_in_loop && restarts(node)) {
        const std::string name = graph::name_of(node);
        if (std::ranges::count(restarted_, name) == 0) restarted_.push_back(name);
      }
      bool carries = node.op.as<ops::ShapeOf>() == nullptr && any_is_carried(node.operands);
      for (const graph::Block& block : node.blocks) {
        for (const ValueId input : block.inputs) is_carried_[input] = carries;
        follow(block.nodes, is_in_loop || node.op.as<graph::If>() == nullptr);
        carries = carries || any_is_carried(block.outputs);
      }
      for (const ValueId result : node.results) is_carried_[result] = carries;
    }
  }

  std::vector<bool> is_carried_;
  bool has_state_ = false;
  std::vector<std::string> restarted_;
};

}  // namespace

void note_restarts(const Program& program) {
  const RestartFinder finder(graph_of(program));
  if (finder.restarted().empty()) return;
  note(text(
      "--stream restarts ", quote_all(finder.restarted()),
      " at every step, because no state is carried into ",
      finder.restarted().size() == 1 ? "it" : "them",
      ". To stream a model of whole signals, use `revenant convert --streaming INPUT:AXIS` "
      "and then `run --block N`. If the model takes and gives its state, add --state OUT=IN."));
}

}  // namespace revenant::cli
