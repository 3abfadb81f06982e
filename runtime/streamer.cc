#include "revenant/runtime/streamer.h"

#include <algorithm>
#include <cstring>

#include "revenant/base/text.h"
#include "revenant/runtime/flush_denormals.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"

namespace revenant::runtime {

using graph::streaming::Moment;
using graph::streaming::Port;
using graph::streaming::Stage;
using graph::streaming::Terminal;

Streamer::Streamer(StagedModel& model, Queue& queue, BlockSizes block)
    : model_(model),
      queue_(queue),
      layout_(model, std::move(block)),
      timetable_(model.timetable),
      bindings_(layout_.symbols),
      next_ticks_(model.pipeline.stages.size()) {
  bindings_[model.pipeline.time.name()] = 0;
  for (size_t i = 0; i < next_ticks_.size(); ++i) plan_stage(i);
  StreamState stream(model_, layout_, timetable_);
  warm_up(stream);
  start_bytes_.resize(layout_.bytes);
  start_counts_.resize(stream.count_size());
  stream.save(start_bytes_, start_counts_);
}

void Streamer::plan_stage(size_t index) {
  const Stage& stage = model_.pipeline.stages[index];
  plan::Planner& planner = model_.planners[index];
  const int64_t most = std::max<int64_t>(layout_.room.stage_ticks[index], 1);
  stages_.push_back({{planner, {{model_.pipeline.time.name(), {1, most, most}}}}});
  if (stage.outputs.empty()) return;
  plan::Signature signature;
  for (const graph::Input& input : stage.graph.inputs) {
    const graph::Value& declared = stage.graph.value(input.value);
    if (stage.graph.device != kCpu && planner.is_on_host(signature.size()))
      fail(ErrorKind::kUnsupported, stage.cause,
           " takes sizes from data, so it streams only on the CPU");
    signature.push_back(TensorMeta::dense(declared.dtype, layout_.resolve(declared.sizes.value())));
  }
  LengthPlans& plans = stages_.back().plans;
  // The longest block, in the long run, gets a plan of its own.
  const int64_t usual =
      std::clamp<int64_t>(layout_.block.longest * stage.rate.frames / stage.rate.per, 1, most);
  if (const plan::Outcome obstacle = plans.add(signature, Ints{usual})) obstacle->raise();
  // So does a single frame, for which working out loops would cost more than running them.
  if (usual > 1) {
    if (const plan::Outcome obstacle = plans.add(signature, Ints{1})) obstacle->raise();
  }
  plans.cover(signature);
  const BlockSizes& block = layout_.block;
  if (block.is_real_time && block.shortest < block.longest &&
      stage.when == Stage::When::kRepeatedly)
    plans.refine(signature);
  plans.allocate(queue_);
}

void Streamer::warm_up(StreamState& stream) {
  const int64_t warm_up = model_.pipeline.warm_up;
  const int64_t block = std::min(layout_.block.longest, warm_up);
  size_t bytes = 0;
  for (const StreamLayout::Buffer& input : layout_.inputs)
    bytes = std::max(bytes, input.rows * input.run_bytes * static_cast<size_t>(block));
  const std::vector<std::byte> silence(bytes);
  const std::vector<InputBuffer> inputs(layout_.inputs.size(), {silence.data(), bytes, kUInt8});
  while (stream.frames() < warm_up) {
    const int64_t count = std::min(block, warm_up - stream.frames());
    look(stream, count);
    if (!advance(stream, inputs, {0, count, count}, false)) queue_.fault().raise();
  }
}

StreamState Streamer::open() const {
  StreamState stream(model_, layout_, timetable_);
  reset(stream);
  return stream;
}

void Streamer::reset(StreamState& stream) const { stream.restore(start_bytes_, start_counts_); }

const Moment& Streamer::look(const StreamState& stream, int64_t frames, bool ends) {
  return next_ = timetable_.at(stream.frames() + frames, ends, next_ticks_);
}

int64_t Streamer::ready(const StreamState& stream, size_t output) const {
  if (!model_.pipeline.outputs[output].axis) return next_.has_ended ? 1 : 0;
  return std::max<int64_t>(timetable_.ready(output, next_) - stream.delivered(output), 0);
}

bool Streamer::run_stage(size_t index, StreamState& stream, bool is_profiling) {
  const Stage& stage = model_.pipeline.stages[index];
  const int64_t done = stream.now().ticks[index];
  const int64_t ticks = next_ticks_[index] - done;
  if (ticks == 0 || stage.outputs.empty()) return true;
  Running& running = stages_[index];
  if (ticks != running.ticks) {
    LengthPlans::Variant* variant = running.plans.find({&ticks, 1});
    if (variant == nullptr)
      fail(ErrorKind::kLimit, stage.cause, " has no plan for ", ticks, " frames");
    running.ticks = 0;  // In case resizing fails.
    running.runner = &variant->runner.value();
    running.runner->resize(running.plans.bindings());
    running.ticks = ticks;
  }
  const auto place = [&](const Port& port) -> void* {
    if (!port.is_queue()) return stream.cell(port.index, port.kind == Port::Kind::kNextCell);
    const int64_t start = port.start.is_symbolic() ? timetable_.evaluate(port.start, next_.frames)
                                                   : port.start.value();
    return stream.frame(port.index, start + done * port.stride);
  };
  const auto outputs =
      std::ranges::transform(stage.inputs, running.runner->slots().begin() + 1, place).out;
  std::ranges::transform(stage.outputs, outputs, place);
  if (!running.runner->run(is_profiling)) return false;
  for (const Port& port : stage.outputs) {
    if (port.kind == Port::Kind::kNextCell) stream.turn_cell(port.index);
  }
  return true;
}

// This file is compiled for size, which would leave many small calls in a step.
[[gnu::flatten]] bool Streamer::advance(StreamState& stream, std::span<const InputBuffer> inputs,
                                        const FrameRange& range, bool is_profiling) {
  stream.begin(next_);
  try {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Port& port = model_.pipeline.inputs[i].port;
      if (port.is_queue()) {
        stream.put(stream.frame(port.index, stream.frames()), layout_.inputs[i], inputs[i].data,
                   range);
      } else if (range.first == 0) {
        stream.put(stream.cell(port.index, true), layout_.inputs[i], inputs[i].data, {0, 1, 1});
        stream.turn_cell(port.index);
      }
    }
    const FlushDenormals flush;
    for (size_t i = 0; i < stages_.size(); ++i) {
      if (run_stage(i, stream, is_profiling)) continue;
      stream.undo();
      return false;
    }
  } catch (const std::exception&) {
    stream.undo();
    throw;
  }
  stream.arrive(next_);
  return true;
}

const symbolic::Guard* Streamer::broken_guard() {
  bindings_.find(model_.pipeline.time.name())->second = next_.frames;
  const std::vector<symbolic::Guard>& guards = model_.pipeline.guards;
  const auto found = std::ranges::find_if(guards, [&](const symbolic::Guard& guard) {
    return !symbolic::holds(guard, bindings_).value_or(true);
  });
  return found == guards.end() ? nullptr : &*found;
}

bool Streamer::is_empty() const {
  return next_.frames == 0 &&
         std::ranges::all_of(model_.pipeline.outputs, [&](const Terminal& output) {
           return output.axis && timetable_.evaluate(output.meta.sizes[*output.axis], 0) == 0;
         });
}

bool Streamer::may_end() {
  return is_empty() || (broken_guard() == nullptr && timetable_.is_complete(next_));
}

void Streamer::deliver(StreamState& stream, size_t output, void* data,
                       const FrameRange& range) const {
  if (range.count == 0) return;
  const Port& port = model_.pipeline.outputs[output].port;
  if (!port.is_queue())
    return stream.get(data, layout_.outputs[output], stream.cell(port.index), range);
  const int64_t delivered = stream.delivered(output);
  stream.get(data, layout_.outputs[output],
             stream.frame(port.index, port.start.value() + delivered), range);
  stream.set_delivered(output, delivered + range.count);
}

bool Streamer::is_on_time(const StreamState& stream) const {
  for (size_t i = 0; i < layout_.outputs.size(); ++i) {
    if (model_.pipeline.outputs[i].axis &&
        stream.delivered(i) != std::max(timetable_.due(i, stream.frames()), timetable_.skipped(i)))
      return false;
  }
  return true;
}

void Streamer::deliver_due(StreamState& stream, size_t output, int64_t earlier, void* data,
                           FrameRange range) const {
  const StreamLayout::Buffer& buffer = layout_.outputs[output];
  const int64_t early = std::clamp<int64_t>(
      stream.delivered(output) - timetable_.due(output, earlier), 0, range.count);
  for (size_t row = 0; early > 0 && buffer.run_bytes > 0 && row < buffer.rows; ++row) {
    const size_t first = row * static_cast<size_t>(range.total) + static_cast<size_t>(range.first);
    std::memset(static_cast<std::byte*>(data) + first * buffer.run_bytes, 0,
                static_cast<size_t>(early) * buffer.run_bytes);
  }
  range.first += early;
  range.count -= early;
  deliver(stream, output, data, range);
}

void Streamer::output_sizes(size_t output, int64_t frames, Ints& sizes) const {
  const Ints& one = layout_.outputs[output].sizes;
  sizes.assign(one.begin(), one.end());
  if (const std::optional<size_t>& axis = model_.pipeline.outputs[output].axis) {
    sizes[*axis] = frames;
  } else if (frames == 0) {
    sizes.resize(std::max<size_t>(sizes.size(), 1));
    sizes[0] = 0;
  }
}

Tensors Streamer::finish(StreamState& stream, bool is_profiling) {
  look(stream, 0, true);
  if (!may_end()) {
    const symbolic::Guard* guard = broken_guard();
    fail(ErrorKind::kGuard, "finish: the signal has ", next_.frames,
         " frames, but the program needs ", guard != nullptr ? text(*guard) : "more",
         ". Give more, or reset().");
  }
  if (!advance(stream, {}, {}, is_profiling)) queue_.fault().raise();
  Tensors results;
  Ints sizes;
  for (size_t i = 0; i < layout_.outputs.size(); ++i) {
    const int64_t count = ready(stream, i);
    output_sizes(i, count, sizes);
    const Tensor result = empty(to_shape(sizes), layout_.outputs[i].dtype);
    deliver(stream, i, data_of(result), {0, count, count});
    results.push_back(result.to(model_.graph.device));
  }
  reset(stream);
  return results;
}

PlanInfo Streamer::plan_info() const {
  PlanInfo info{{}, 0, static_cast<int64_t>(layout_.bytes), true};
  for (size_t i = 0; i < stages_.size(); ++i) {
    const Running& running = stages_[i];
    const std::list<LengthPlans::Variant>& variants = running.plans.variants();
    if (variants.empty()) continue;
    info.arena_bytes += running.plans.total_bytes();
    if (model_.pipeline.stages[i].when != Stage::When::kRepeatedly) continue;
    const plan::Runner& runner =
        running.runner != nullptr ? *running.runner : variants.front().runner.value();
    for (const plan::StepReport& step : runner.describe())
      info.calls.push_back({step.label, step.origin, step.result, step.flops, step.seconds});
  }
  return info;
}

}  // namespace revenant::runtime
