// What a Model holds for a streaming program: its pipeline, and a planner for each stage. Internal.
#pragma once

#include <deque>

#include "revenant/graph/streaming/timetable.h"
#include "revenant/runtime/plan/plan.h"

namespace revenant::runtime {

struct StagedModel {
  // Keeps a reference to the graph. The stages share the packed weights of `planner`.
  StagedModel(const graph::Graph& offline, const plan::Planner& planner);
  StagedModel(const StagedModel&) = delete;
  StagedModel& operator=(const StagedModel&) = delete;

  const graph::Graph& graph;
  graph::streaming::Pipeline pipeline;
  const graph::streaming::Timetable timetable;  // To copy: it is for one thread at a time.
  std::deque<plan::Planner> planners;
};

// Reach it through if_linked(): only a program that streams has it.
std::shared_ptr<StagedModel> make_staged_model(const graph::Graph& offline,
                                               const plan::Planner& planner);

}  // namespace revenant::runtime
