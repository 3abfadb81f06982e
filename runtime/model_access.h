// The insides of Model and InputSpec. Internal.
#pragma once

#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/model.h"
#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/session.h"

namespace revenant {

struct Model::Body {
  Program program;
  graph::Graph optimized;
  plan::Planner planner;

  Body(Program snapshot, const plan::Options& options)
      : program(std::move(snapshot)),
        optimized(graph::optimize(graph_of(program))),
        planner(optimized, options) {}
};

struct ModelAccess {
  static plan::Planner& planner(const Model& model) { return model.body_->planner; }
};

struct InputSpecAccess {
  static const Shape& sizes(const InputSpec& spec) { return spec.sizes_; }
  static const Tensor& example(const InputSpec& spec) { return spec.example_; }
};

}  // namespace revenant
