// The insides of Model. Internal.
#pragma once

#include "revenant/runtime/model.h"
#include "revenant/runtime/plan/plan.h"

namespace revenant {

struct Model::Body {
  Program program;
  plan::Planner planner;

  Body(Program snapshot, const ModelOptions& options)
      : program(std::move(snapshot)), planner(program.graph(), options) {}
};

struct ModelAccess {
  static plan::Planner& planner(const Model& model) { return model.body_->planner; }
};

}  // namespace revenant
