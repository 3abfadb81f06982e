// The insides of Model and InputSpec. Internal.
#pragma once

#include <mutex>
#include <optional>

#include "revenant/graph/program_access.h"
#include "revenant/runtime/model.h"
#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/session.h"

namespace revenant {

struct Model::Body {
  Body(graph::Graph owned, const plan::Options& options);

  graph::Graph graph;  // As it was given, on weights that only the model can reach.
  graph::Graph optimized;
  plan::Planner planner;
  std::mutex program_mutex;
  std::optional<Program> program;  // Made when it is first asked for.
};

struct ModelAccess {
  static plan::Planner& planner(const Model& model) { return model.body_->planner; }
};

struct InputSpecAccess {
  static const Shape& sizes(const InputSpec& spec) { return spec.sizes_; }
  static const Tensor& example(const InputSpec& spec) { return spec.example_; }
};

}  // namespace revenant
