#include "revenant/runtime/session.h"

#include <algorithm>

#include "revenant/base/linking.h"
#include "revenant/base/text.h"
#include "revenant/graph/interface.h"
#include "revenant/runtime/calling.h"
#include "revenant/runtime/evaluator.h"
#include "revenant/runtime/live_session.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/run_runners.h"
#include "revenant/runtime/session_state.h"
#include "revenant/runtime/stepper.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/registry.h"

namespace revenant {

namespace {

constexpr const char* kNotStreaming =
    "the program is not a streaming one. Convert it with streaming().";
constexpr const char* kForeignSnapshot =
    "the snapshot is from another session, or from before the latest prepare()";

}  // namespace

struct Session::Body {
  explicit Body(Model shared) : model(std::move(shared)) {
    if (runtime::StagedModel* staged = ModelAccess::staged(model))
      live = if_linked<&runtime::make_live_session>()(*staged, *queue, errors);
  }

  runtime::LiveSession& streaming(std::string_view caller) const {
    if (!live) refuse(caller, ": ", kNotStreaming);
    return *live;
  }
  Status not_streaming() { return errors.fail(Status::kNotPrepared, {kNotStreaming}); }

  bool made(const std::shared_ptr<const void>& snapshot_layout) const {
    return snapshot_layout && snapshot_layout == (live ? live->layout() : layout);
  }

  // Gives zeros of the right sizes to the states that had none.
  void size_states(std::span<const TensorMeta> metas) {
    Tensors sized = state.current();
    for (size_t i = 0; i < sized.size(); ++i) {
      if (sized[i].defined()) continue;
      sized[i] =
          zeros(graph::at_length(graph.states[i], metas[i].sizes, 0), metas[i].dtype, graph.device);
    }
    state.adopt(std::move(sized), stepper != nullptr);
  }

  bool fits_plan(const Tensors& inputs, const Tensors& states) const {
    const auto fits = [&](const Tensor& tensor, const TensorMeta& meta) {
      return tensor.defined() && tensor.dtype() == meta.dtype &&
             same_shape(tensor.sizes(), meta.sizes) &&
             (!meta.values || same_shape(values_of(tensor), *meta.values));
    };
    // A plan for a range asks again on each call, so that sizes which last get their own.
    return has_own_plan &&
           std::ranges::equal(inputs, std::span(signature).first(inputs.size()), fits) &&
           std::ranges::equal(states, std::span(signature).subspan(inputs.size()), fits);
  }

  void replan(const Tensors& inputs, const Tensors& sized_states) {
    plan::Signature wanted;
    wanted.reserve(inputs.size() + sized_states.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      TensorMeta& meta =
          wanted.emplace_back(TensorMeta::dense(inputs[i].dtype(), inputs[i].sizes()));
      if (planner.is_decisive(i, meta.sizes)) meta.values = values_of(inputs[i]);
    }
    for (const Tensor& sized : sized_states)
      wanted.push_back(TensorMeta::dense(sized.dtype(), sized.sizes()));
    // A profile sums over calls, so it needs a plan that stays.
    const auto [chosen, lengths] = is_profiling ? runtime::RunPlans::Choice{planner.plan(wanted)}
                                                : ModelAccess::run_plans(model).choose(wanted);
    has_own_plan = false;
    runners.take(chosen);
    signature = std::move(wanted);
    runners.current().runner.resize(lengths);
    result_metas.clear();
    for (const TensorMeta& result : chosen->results) {
      Shape sizes = result.sizes;
      for (Dim& size : sizes) size = symbolic::evaluate(size, lengths).value();
      result_metas.push_back(TensorMeta::dense(result.dtype, std::move(sizes)));
    }
    has_own_plan = lengths.empty();
  }

  // The plan of the latest call of run().
  const plan::Plan& plan() const { return *runners.current().plan; }

  // Where the plan may write a result, if that is the next value of a state that has its sizes.
  Tensor spare_for(size_t result) const {
    if (plan().tail || result < graph.outputs.size()) return {};
    const size_t index = result - graph.outputs.size();
    return index < graph.states.size() && !state.grows() ? state.spare(index) : Tensor();
  }

  // The values of live_out(), for the plan in use. Changes no state but the spare.
  Tensors compute(const Tensors& inputs, const Tensors& current) {
    Tensors placed;
    placed.reserve(inputs.size());
    plan::Runner& runner = runners.current().runner;
    auto slot = runner.slots().begin();
    for (size_t i = 0; i < inputs.size(); ++i) {
      *slot++ = data_of(placed.emplace_back(
          inputs[i].to(planner.is_on_host(i) ? kCpu : graph.device).contiguous()));
    }
    for (const Tensor& value : current) *slot++ = data_of(value);
    Tensors results;
    results.reserve(plan().results.size());
    for (const TensorMeta& meta : result_metas) {
      const Tensor spare = spare_for(results.size());
      results.push_back(spare.defined() ? spare : allocate_tensor(meta, graph.device));
      *slot++ = data_of(results.back());
    }
    if (!runner.run(is_profiling)) queue->fault().raise();
    return plan().tail ? run_tail(*plan().tail, results, current) : results;
  }

  Tensors run_tail(const plan::Tail& tail, const Tensors& planned, const Tensors& current) {
    runtime::Evaluator evaluator(
        graph, tail.binder, {planner.options().memory_bytes, planner.options().loop_iterations});
    for (const auto& [id, constant] : tail.constants) evaluator.set(id, constant);
    for (size_t i = 0; i < planned.size(); ++i) evaluator.set(plan().result_ids[i], planned[i]);
    if (is_profiling) {
      evaluator.profile(tail.schedule.value(), runners.current().tail_times);
    } else {
      evaluator.run(tail.schedule.value());
    }
    Tensors results;
    for (const ValueId id : graph::live_out(graph)) results.push_back(evaluator.copy_out(id));
    for (size_t i = 0; i < current.size(); ++i) {
      graph::check_next_state(graph.states[i], meta_of(current[i]),
                              meta_of(results[graph.outputs.size() + i]));
    }
    return results;
  }

  Model model;
  plan::Planner& planner = ModelAccess::planner(model);
  const graph::Graph& graph = planner.graph();
  std::unique_ptr<Queue> queue = make_queue(graph.device);
  runtime::StepErrors errors{graph};
  std::unique_ptr<runtime::LiveSession> live;  // A streaming program leaves everything to this.
  runtime::SessionState state{graph};
  // A new one for each prepare(), so that a snapshot from before it is known.
  std::shared_ptr<const void> layout;
  bool is_profiling = false;
  bool reset_failed = false;

  // For run().
  runtime::RunRunners runners{planner, *queue};
  bool has_own_plan = false;  // Whether the current plan is for `signature` alone.
  plan::Signature signature;  // Of the latest call, as are `result_metas`.
  Metas result_metas;
  // For step().
  std::unique_ptr<runtime::Stepper> stepper;
  bool stepped_last = false;
};

Session::Session(Model model) {
  const RealMode real;
  body_ = std::make_unique<Body>(std::move(model));
}

Session::~Session() = default;
Session::Session(Session&&) noexcept = default;
Session& Session::operator=(Session&&) noexcept = default;

Tensors Session::run(const Tensors& inputs) {
  Body& body = *body_;
  const Tensors conformed = runtime::conform_inputs(body.graph, inputs);
  const RealMode real;
  if (body.live) return body.live->run(conformed, body.is_profiling);
  if (body.reset_failed) fail(ErrorKind::kDevice, runtime::kStateUnknown);
  Tensors results;
  const Tensors& states = body.state.current();
  const bool is_sized = std::ranges::all_of(states, &Tensor::defined);
  if (is_sized) {
    if (!body.fits_plan(conformed, states)) body.replan(conformed, states);
    results = body.compute(conformed, states);
  } else {
    runtime::try_zero_states(body.graph, conformed, states, [&](const Tensors& stand_ins) {
      body.replan(conformed, stand_ins);
      results = body.compute(conformed, runtime::zeros_for_fakes(stand_ins, body.graph.device));
    });
  }
  const auto next = std::span(results).subspan(body.graph.outputs.size(), states.size());
  runtime::check_bounds(body.graph, next);
  runtime::write_back_inputs(body.graph, conformed, results);
  if (is_sized && !body.plan().tail && !body.state.grows()) {
    body.state.advance({});
  } else {
    body.state.adopt({next.begin(), next.end()}, body.stepper != nullptr);
  }
  body.stepped_last = false;
  results.resize(body.graph.outputs.size());
  return results;
}

void Session::prepare(const std::vector<InputSpec>& inputs) {
  const RealMode real;
  if (body_->live) return body_->live->prepare(inputs);
  auto stepper = std::make_unique<runtime::Stepper>(body_->planner, *body_->queue, inputs,
                                                    body_->state.current());
  for (size_t i = 0; i < body_->graph.states.size(); ++i) {
    const Shape sizes = graph::at_length(body_->graph.states[i], stepper->states()[i].sizes, 0);
    if (std::ranges::none_of(sizes, &Dim::is_symbolic)) continue;
    refuse("prepare: state ", quote(body_->graph.states[i].name), " would be ",
           stepper->states()[i],
           ", but must keep one size. For a batch that varies, use a StreamPool or an rvn_pool.");
  }
  body_->size_states(stepper->states());
  body_->stepper = std::move(stepper);
  body_->layout = std::make_shared<char>();
  body_->stepped_last = true;
}

[[gnu::flatten]] Status Session::step(BufferList<InputBuffer> inputs,
                                      BufferList<OutputBuffer> outputs) noexcept {
  return step_sized(inputs, outputs, {});
}

Status Session::step_sized(BufferList<InputBuffer> inputs, BufferList<OutputBuffer> outputs,
                           BufferList<NamedSize> sizes) noexcept {
  Body& body = *body_;
  if (body.live) {
    if (sizes.empty()) return body.live->step(inputs, outputs, body.is_profiling);
    return body.errors.fail(Status::kBadSize, {"a streaming program takes no named sizes"});
  }
  if (!body.stepper) return body.errors.fail(Status::kNotPrepared);
  if (body.reset_failed) return body.errors.fail(Status::kFailed, {runtime::kStateUnknown});
  Status status = body.stepper->accept(body.errors, inputs, outputs, sizes, body.state.lengths());
  if (status != Status::kOk || body.stepper->is_skipped()) return status;
  status = body.stepper->run(body.errors, inputs, outputs, body.state.pointers(),
                             body.state.spare_pointers(), body.is_profiling);
  if (status == Status::kOk) body.state.advance(body.stepper->next_lengths());
  body.stepped_last = true;
  return status;
}

Tensors Session::finish() {
  const RealMode real;
  return body_->streaming("finish").finish(body_->is_profiling);
}

Status Session::finish(BufferList<OutputBuffer> outputs) noexcept {
  return body_->live ? body_->live->finish(outputs, body_->is_profiling) : body_->not_streaming();
}

Status Session::process(BufferList<InputBuffer> inputs, BufferList<OutputBuffer> outputs) noexcept {
  return body_->live ? body_->live->process(inputs, outputs, body_->is_profiling)
                     : body_->not_streaming();
}

std::string_view Session::last_error() const noexcept { return body_->errors.message(); }

int64_t Session::latency() const { return body_->streaming("latency").latency(); }

std::span<const int64_t> Session::output_sizes(size_t output) const {
  if (body_->live ? !body_->live->is_prepared() : !body_->stepper)
    refuse("output_sizes: call prepare() first");
  if (output >= body_->graph.outputs.size())
    refuse("output_sizes: there are ", body_->graph.outputs.size(), " outputs, but got index ",
           output);
  return body_->live ? body_->live->output_sizes(output) : body_->stepper->output_sizes(output);
}

void Session::reset() noexcept {
  if (body_->live) body_->live->reset();
  body_->reset_failed = !body_->state.reset();
}

NamedTensors Session::state() const {
  if (body_->live) return body_->live->state();
  return runtime::copy_states(body_->graph, body_->state.current());
}

void Session::set_state(const NamedTensors& state) {
  const RealMode real;
  if (body_->live) return body_->live->set_state(state);
  body_->state.adopt(runtime::replace_states(body_->graph, body_->state.current(), state),
                     body_->stepper != nullptr);
}

bool Session::is_finite() const noexcept {
  try {
    return body_->live ? body_->live->is_finite() : body_->state.is_finite();
  } catch (const std::exception&) {
    return false;
  }
}

Snapshot Session::snapshot() const {
  const Body& body = *body_;
  Snapshot made;
  made.layout_ = body.live ? body.live->layout() : body.layout;
  if (!made.layout_) refuse("snapshot: call prepare() first");
  made.counts_.resize(body.live ? body.live->count_size() : body.state.lengths().size());
  made.bytes_.resize(body.live ? body.live->byte_size() : body.state.saved_bytes());
  if (save(made) != Status::kOk) fail(ErrorKind::kDevice, "snapshot: the device failed");
  return made;
}

Status Session::save(Snapshot& snapshot) const noexcept {
  const Body& body = *body_;
  if (!body.made(snapshot.layout_))
    return body_->errors.fail(Status::kBadBuffers, {kForeignSnapshot});
  try {
    if (body.live) {
      body.live->save(snapshot.bytes_, snapshot.counts_);
    } else {
      body.state.save(snapshot.bytes_, snapshot.counts_);
    }
    return body.reset_failed ? body_->errors.fail(Status::kFailed, {runtime::kStateUnknown})
                             : Status::kOk;
  } catch (const std::exception& error) {
    return body_->errors.fail(Status::kFailed, {error.what()});
  }
}

Status Session::restore(const Snapshot& snapshot) noexcept {
  Body& body = *body_;
  if (!body.made(snapshot.layout_))
    return body_->errors.fail(Status::kBadBuffers, {kForeignSnapshot});
  body.reset_failed = true;
  try {
    if (body.live) {
      body.live->restore(snapshot.bytes_, snapshot.counts_);
    } else {
      body.state.restore(snapshot.bytes_, snapshot.counts_);
    }
  } catch (const std::exception& error) {
    return body_->errors.fail(Status::kFailed, {error.what()});
  }
  body.reset_failed = false;
  return Status::kOk;
}

PlanInfo Session::plan_info() const {
  const Body& body = *body_;
  if (body.live) return body.live->plan_info();
  if (!body.stepper && body.runners.empty()) refuse("plan_info: call prepare() or run() first");
  const plan::Plan& plan = body.stepped_last ? body.stepper->plan() : body.plan();
  const plan::Runner& runner =
      body.stepped_last ? body.stepper->runner() : body.runners.current().runner;
  const int64_t bytes =
      body.stepped_last ? body.stepper->total_bytes() : plan.routine->total_bytes();
  PlanInfo info{{}, bytes, 0, !plan.tail};
  for (const plan::StepReport& step : runner.describe())
    info.calls.push_back({step.label, step.origin, step.result, step.flops, step.seconds});
  for (size_t i = 0; plan.tail && i < plan.tail->nodes.size(); ++i) {
    const runtime::Evaluator::NodeTime& time = body.runners.current().tail_times[i];
    info.calls.push_back({text("interpreted ", plan.tail->nodes[i].op.label()),
                          plan.tail->nodes[i].origin, time.result, 0, time.seconds});
  }
  const plan::Signature& signature = body.stepped_last ? plan.signature : body.signature;
  for (const TensorMeta& state : std::span(signature).last(body.graph.states.size()))
    info.state_bytes += symbolic::upper_bound(state.nbytes());
  return info;
}

void Session::set_profiling(bool on) { body_->is_profiling = on; }

}  // namespace revenant
