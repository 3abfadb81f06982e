// The insides of Model and InputSpec. Internal.
#pragma once

#include <mutex>
#include <optional>

#include "revenant/graph/program_access.h"
#include "revenant/runtime/model.h"
#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/run_plans.h"
#include "revenant/runtime/session.h"
#include "revenant/runtime/staged_model.h"

namespace revenant {

struct Model::Body {
  Body(graph::Graph owned, const plan::Options& options);
  static std::shared_ptr<Body> of(Program program, const ModelOptions& options);

  graph::Graph graph;      // As it was given, on weights that only the model can reach.
  graph::Graph optimized;  // Of a streaming program, only the stages are optimised and planned.
  plan::Planner planner;
  runtime::RunPlans run_plans{planner};
  std::shared_ptr<runtime::StagedModel> staged;  // For a streaming program.
  std::mutex program_mutex;
  std::optional<Program> program;  // Made when it is first asked for.
};

struct ModelAccess {
  static plan::Planner& planner(const Model& model) { return model.body_->planner; }
  static runtime::RunPlans& run_plans(const Model& model) { return model.body_->run_plans; }
  // Null unless the program is a streaming one.
  static runtime::StagedModel* staged(const Model& model) { return model.body_->staged.get(); }
};

struct InputSpecAccess {
  static const Shape& sizes(const InputSpec& spec) { return spec.sizes_; }
  static const Tensor& example(const InputSpec& spec) { return spec.example_; }
};

}  // namespace revenant
