#include "revenant/runtime/model.h"

#include "revenant/cpu/linking.h"
#include "revenant/graph/passes/passes.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/own_weights.h"
#include "revenant/tensor/dispatch.h"

namespace revenant {
namespace {

plan::Options plan_options(const ModelOptions& options) {
  return {options.precision,
          options.pool,
          options.max_plans,
          std::min<int64_t>(options.budget.memory_bytes, PTRDIFF_MAX),
          options.budget.loop_iterations,
          options.cuda};
}

// The inputs and outputs, with nothing between them.
graph::Graph interface_of(const graph::Graph& graph) {
  return {graph.values, {}, graph.inputs, graph.outputs, {}, {}, {}, {}, graph.device};
}

}  // namespace

Model::Body::Body(graph::Graph owned, const plan::Options& options)
    : graph(std::move(owned)),
      optimized(graph.streaming ? interface_of(graph) : graph::optimize(graph)),
      planner(optimized, options) {
  if (graph.streaming) staged = if_linked<&runtime::make_staged_model>()(graph, planner);
  for (const graph::Weight& weight : optimized.weights)
    planner.weight_pages()->manage(weight.tensor.storage());
}

std::shared_ptr<Model::Body> Model::Body::of(Program program, const ModelOptions& options) {
  const RealMode real;
  runtime::check_runnable(graph_of(program));
  return std::make_shared<Body>(
      runtime::with_own_weights(std::move(program), options.budget.memory_bytes),
      plan_options(options));
}

Model::Model(Program program) : body_(Body::of(std::move(program), {})) {}

// Only a program that gives options can ask for smaller weights, so only it holds their kernels.
Model::Model(Program program, const ModelOptions& options)
    : body_(Body::of(std::move(program), options)) {
  cpu::link_small_weights();
}

const Program& Model::program() const {
  const std::scoped_lock lock(body_->program_mutex);
  if (!body_->program)
    body_->program = runtime::with_lazy_copies(body_->graph, body_->planner.weight_pages());
  return *body_->program;
}

}  // namespace revenant
