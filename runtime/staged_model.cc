#include "revenant/runtime/staged_model.h"

#include "revenant/graph/passes/passes.h"

namespace revenant::runtime {
namespace {

using graph::streaming::Port;
using graph::streaming::Stage;

// A stage adds its frames to their history in place.
std::vector<plan::Overlay> overlays_of(const Stage& stage) {
  const size_t first_output = 1 + stage.inputs.size();
  std::vector<plan::Overlay> overlays;
  for (size_t in = 0; in < stage.inputs.size(); ++in) {
    if (stage.inputs[in].kind != Port::Kind::kHistory) continue;
    for (size_t out = 0; out < stage.outputs.size(); ++out) {
      if (stage.outputs[out].is_queue() && stage.outputs[out].index == stage.inputs[in].index)
        overlays.push_back({1 + in, first_output + out});
    }
  }
  return overlays;
}

}  // namespace

StagedModel::StagedModel(const graph::Graph& offline, const plan::Planner& planner)
    : graph(offline), pipeline(graph::streaming::convert(offline)), timetable(pipeline) {
  for (Stage& stage : pipeline.stages) {
    stage.graph = graph::optimize(std::move(stage.graph));
    planners.emplace_back(stage.graph, planner, overlays_of(stage));
  }
  for (const Stage& stage : pipeline.stages) {
    for (const graph::Weight& weight : stage.graph.weights)
      planner.weight_pages()->manage(weight.tensor.storage());
  }
}

std::shared_ptr<StagedModel> make_staged_model(const graph::Graph& offline,
                                               const plan::Planner& planner) {
  return std::make_shared<StagedModel>(offline, planner);
}

}  // namespace revenant::runtime
