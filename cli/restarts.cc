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

// The recurrent layers and scans among some nodes.
struct Layers {
  std::vector<std::string> restarted;
  bool some_continue = false;

  void add(const Layers& more) {
    some_continue |= more.some_continue;
    for (const std::string& name : more.restarted) {
      if (std::ranges::count(restarted, name) == 0) restarted.push_back(name);
    }
  }
};

// Follows the states' values through a graph, and lists the layers that they do not start.
class RestartFinder {
 public:
  explicit RestartFinder(const graph::Graph& graph) : is_carried_(graph.values.size()) {
    for (const graph::State& state : graph.states) {
      if (state.name == graph::kSeedState) continue;
      is_carried_[state.value] = true;
      has_state_ = true;
    }
    restarted_ = follow(graph.nodes, false).restarted;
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
  Layers follow(const std::vector<graph::Node>& nodes, bool is_in_loop) {
    Layers layers;
    for (const graph::Node& node : nodes) {
      const bool is_layer =
          node.op.as<graph::Scan>() != nullptr || node.op.as<ops::Recurrent>() != nullptr;
      if (is_layer && !is_in_loop)
        layers.add(restarts(node) ? Layers{{graph::name_of(node)}} : Layers{{}, true});
      bool carries = node.op.as<ops::ShapeOf>() == nullptr && any_is_carried(node.operands);
      Layers inside;
      bool a_branch_continues = false;
      for (const graph::Block& block : node.blocks) {
        for (const ValueId input : block.inputs) is_carried_[input] = carries;
        const Layers branch = follow(block.nodes, is_in_loop || node.op.as<graph::If>() == nullptr);
        a_branch_continues |= branch.some_continue && branch.restarted.empty();
        inside.add(branch);
        carries = carries || any_is_carried(block.outputs);
      }
      // As in Silero VAD, the other branch is for a caller who has no state to give.
      if (a_branch_continues) inside.restarted.clear();
      layers.add(inside);
      for (const ValueId result : node.results) is_carried_[result] = carries;
    }
    return layers;
  }

  std::vector<bool> is_carried_;
  bool has_state_ = false;
  std::vector<std::string> restarted_;
};

}  // namespace

void note_restarts(const Program& program) {
  const std::vector<std::string> names = RestartFinder(graph_of(program)).restarted();
  if (names.empty()) return;
  const int64_t others = std::ssize(names) - 1;
  note(text(
      "--stream restarts ", printable(names[0]),
      others == 0 ? "" : " and " + count_of(others, "other recurrent layer"),
      " at every step, because no state is carried into ", others == 0 ? "it" : "them",
      ". To stream a model of whole signals, use `revenant convert --streaming INPUT:AXIS` ",
      "and then `run --block N`. If the model takes and gives its state, add --state OUT=IN."));
}

}  // namespace revenant::cli
