#include "revenant/runtime/model.h"

#include "revenant/base/text.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/model_access.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/eager.h"

namespace revenant {
namespace {

// The program with weights that nothing else can reach: no module, caller or file.
Program snapshot(Program program, const ModelOptions& options) {
  runtime::check_runnable(graph_of(program));
  graph::Graph graph = graph_of(program);
  program = make_program(graph::Graph{});  // So that each weight can go as soon as it is copied.
  const auto copy = [&](Tensor& tensor) {
    if (tensor.nbytes() > max(tensor.storage().nbytes(), options.budget.memory_bytes)) {
      fail(ErrorKind::kLimit, "a weight needs ", tensor.nbytes(),
           " bytes, but the memory budget is ", options.budget.memory_bytes);
    }
    tensor = copy_to_device(tensor, kCpu);
  };
  for (graph::Weight& weight : graph.weights) copy(weight.tensor);
  for (graph::State& state : graph.states) {
    if (state.initial.defined()) copy(state.initial);
  }
  return make_program(std::move(graph));
}

plan::Options plan_options(const ModelOptions& options) {
  return {options.precision, options.pool, options.max_plans, options.budget.memory_bytes,
          options.budget.loop_iterations};
}

}  // namespace

Model::Model(Program program, const ModelOptions& options) {
  const RealMode real;
  body_ = std::make_shared<Body>(snapshot(std::move(program), options), plan_options(options));
}

const Program& Model::program() const { return body_->program; }

}  // namespace revenant
