#include "revenant/runtime/pool_plan.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/graph/batch_proof.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/model_access.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant::runtime {
namespace {

using graph::row_after_row;
using graph::RowPlace;
using graph::RowVerdict;

constexpr std::string_view kAdvice =
    ". Check that the symbol is on the batch axis; or give fixed sizes, and the streams run in "
    "turn.";

TensorMeta with_batch(const TensorMeta& meta, const Dim& batch) {
  Shape sizes;
  for (const Dim& size : meta.sizes)
    sizes.push_back(symbolic::substitute(size, [&](const auto& /*symbol*/) { return batch; }));
  TensorMeta sized = TensorMeta::dense(meta.dtype, sizes);
  sized.values = meta.values;
  return sized;
}

bool has_symbolic_size(const TensorMeta& meta) {
  return std::ranges::any_of(meta.sizes, &Dim::is_symbolic);
}

std::optional<Dim> batch_symbol(const graph::Graph& graph, const std::vector<InputSpec>& inputs) {
  std::vector<symbolic::Symbol> symbols;
  for (size_t i = 0; i < (inputs.empty() ? graph.inputs.size() : inputs.size()); ++i) {
    const Shape sizes = inputs.empty() ? graph.value(graph.inputs[i].value).sizes.value_or(Shape())
                                       : InputSpecAccess::sizes(inputs[i]);
    for (const Dim& size : sizes) symbolic::collect_symbols(size, symbols);
  }
  if (symbols.empty()) return std::nullopt;
  if (symbols.size() > 1)
    refuse("StreamPool: only the batch may vary, but ", quote(symbols[0].name), " and ",
           quote(symbols[1].name), " do. Give the sizes.");
  return Dim(symbols[0].name, {.max = symbols[0].range.max, .example = symbols[0].range.max});
}

// A state with an initial value has one stream's sizes. The batch goes on its dynamic axes of
// size 1. If `may_fold`, and its only dynamic axis is longer, that holds each stream's several
// rows.
Tensors batched_states(const graph::Graph& graph, const std::optional<Dim>& batch, bool may_fold) {
  Tensors states = initial_states(graph);
  for (size_t i = 0; batch && i < states.size(); ++i) {
    const std::optional<Shape>& declared = graph.value(graph.states[i].value).sizes;
    if (!states[i].defined() || !declared) continue;
    const bool folds = may_fold && std::ranges::count_if(*declared, &Dim::is_symbolic) == 1;
    Shape sizes = states[i].sizes();
    for (size_t axis = 0; axis < sizes.size(); ++axis) {
      if ((*declared)[axis].is_symbolic() && (folds || sizes[axis] == 1)) sizes[axis] *= *batch;
    }
    states[i] = empty(sizes, states[i].dtype(), kMeta);
  }
  return states;
}

// Nothing says whether a state's dynamic axis grows with the batch, so the model's rules decide.
std::unique_ptr<Stepper> stepper_for_batch(plan::Planner& planner, Queue& queue,
                                           const std::vector<InputSpec>& inputs) {
  const std::optional<Dim> batch = batch_symbol(planner.graph(), inputs);
  std::optional<Error> first_error;
  for (const bool may_fold : {false, true}) {
    try {
      return std::make_unique<Stepper>(planner, queue, inputs,
                                       batched_states(planner.graph(), batch, may_fold));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kArgument && error.kind() != ErrorKind::kGuard) throw;
      if (!first_error) first_error = error;
    }
  }
  throw Error(first_error.value());
}

[[noreturn]] void refuse_layout(std::string_view role, const std::string& name,
                                const TensorMeta& meta, const std::string& cause = "") {
  refuse("StreamPool: ", role, ' ', quote(name), " is ", meta,
         ", and it cannot be told which part of it is each stream's", cause.empty() ? "" : ": ",
         cause, kAdvice);
}

BatchLayout layout_of(std::string_view role, const std::string& name, const TensorMeta& meta,
                      const Dim& batch) {
  const std::optional<RowPlace> place = row_after_row(meta.sizes, batch);
  if (!place && has_symbolic_size(meta)) refuse_layout(role, name, meta);
  return {with_batch(meta, 1), place};
}

// A stream's share of an output lies where the model would put it in a batch.
BatchLayout output_layout(const std::string& name, const TensorMeta& batched,
                          const TensorMeta& alone, const graph::BatchProof::Output& found,
                          const Dim& batch, const std::string& doubt) {
  std::optional<RowPlace> place = row_after_row(batched.sizes, batch);
  bool is_known = place ? place->inner == 1 : !has_symbolic_size(batched) && !found.holds_data;
  if (place && found.inner && place->inner % *found.inner == 0) {
    place->inner = *found.inner;
    is_known = true;
  }
  const TensorMeta single = with_batch(batched, 1);
  if (!is_known || single.numel() != alone.numel()) refuse_layout("output", name, batched, doubt);
  return {single, place};
}

std::unique_ptr<Stepper> stepper_for_one(plan::Planner& planner, Queue& queue,
                                         const Stepper& batched) {
  std::vector<InputSpec> inputs;
  for (const TensorMeta& input : batched.inputs()) {
    inputs.push_back(input.values
                         ? InputSpec(tensor_of_values(input.dtype, input.sizes, *input.values))
                         : InputSpec(with_batch(input, 1).sizes));
  }
  Tensors states;
  for (const TensorMeta& state : batched.states())
    states.push_back(empty(with_batch(state, 1).sizes, state.dtype, kMeta));
  return std::make_unique<Stepper>(planner, queue, inputs, states);
}

void lay_end_to_end(PoolPlan& pool, const graph::Graph& graph) {
  const plan::Plan& plan = pool.stepper->plan();
  for (const TensorMeta& input : std::span(plan.signature).first(graph.inputs.size()))
    pool.inputs.push_back(BatchLayout::end_to_end(input));
  for (const TensorMeta& state : std::span(plan.signature).last(graph.states.size()))
    pool.states.push_back(BatchLayout::end_to_end(state));
  for (const TensorMeta& output : std::span(plan.results).first(graph.outputs.size()))
    pool.outputs.push_back(BatchLayout::end_to_end(output));
}

// `signature` is that of a whole batch, which the caller's buffers follow.
void run_in_turn(PoolPlan& pool, plan::Planner& planner, Queue& queue, plan::Signature signature,
                 const graph::BatchProof& proof) {
  const graph::Graph& graph = planner.graph();
  const auto most = static_cast<int64_t>(pool.most_streams);
  const Dim batch(symbolic::as_symbol(pool.stepper->symbol().value())->name, {1, most, most});
  for (TensorMeta& meta : signature) meta = with_batch(meta, batch);
  const Metas batched_results = planner.plan(signature)->results;
  try {
    pool.stepper = stepper_for_one(planner, queue, *pool.stepper);
  } catch (const Error& error) {
    rethrow_in(text("StreamPool: the streams must run in turn, because ", proof.reason), error);
  }
  pool.why_in_turn = proof.reason;
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    pool.outputs.push_back(output_layout(graph.outputs[i].name, batched_results[i],
                                         pool.stepper->plan().results[i], proof.outputs[i], batch,
                                         proof.reason));
  }
}

}  // namespace

PoolPlan plan_pool(plan::Planner& planner, Queue& queue, const std::vector<InputSpec>& inputs) {
  const graph::Graph& graph = planner.graph();
  for (const graph::State& state : graph.states) {
    if (!state.growth) continue;
    fail(ErrorKind::kUnsupported, "StreamPool: state ", quote(state.name),
         " grows, so its size would differ from stream to stream. Give each stream a Session.");
  }
  PoolPlan pool{stepper_for_batch(planner, queue, inputs), {}};
  const std::optional<Dim> batch = pool.stepper->symbol();
  pool.most_streams = batch ? static_cast<size_t>(symbolic::upper_bound(*batch)) : kMostInTurn;
  if (!batch || pool.most_streams < 2) {
    pool.why_in_turn = batch ? "the largest batch is 1" : "the inputs have no batch symbol";
    lay_end_to_end(pool, graph);
    return pool;
  }

  plan::Signature signature = pool.stepper->inputs();
  for (size_t i = 0; i < graph.inputs.size(); ++i)
    pool.inputs.push_back(layout_of("input", graph.inputs[i].name, signature[i], *batch));
  bool is_state_layout_a_guess = false;
  for (size_t i = 0; i < graph.states.size(); ++i) {
    const TensorMeta& state = signature.emplace_back(pool.stepper->states()[i]);
    pool.states.push_back(layout_of("state", graph.states[i].name, state, *batch));
    is_state_layout_a_guess |= row_after_row(state.sizes, *batch).value_or(RowPlace()).inner > 1;
  }
  const graph::BatchProof proof = graph::prove_rows_apart(graph, signature, *batch);
  // A state of 2 * batch rows may hold its streams in another order than the proof took.
  if (severity(proof.verdict) > severity(RowVerdict::kUntold) && !is_state_layout_a_guess) {
    refuse("StreamPool: this model mixes the rows of a batch, so one stream would reach another: ",
           proof.reason, kAdvice);
  }
  if (proof.verdict != RowVerdict::kApart) run_in_turn(pool, planner, queue, signature, proof);
  return pool;
}

}  // namespace revenant::runtime
