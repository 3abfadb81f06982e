#include "revenant/runtime/stream_pool.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <limits>
#include <unordered_map>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/graph/program_access.h"
#include "revenant/runtime/live_pool.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/pool_plan.h"
#include "revenant/runtime/pool_states.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/creation.h"
#include "revenant/tensor/registry.h"

namespace revenant {
namespace {

using runtime::BatchLayout;

struct Stream {
  runtime::PoolStates::Memory state;
  bool is_listed = false;
};

// One count serves all pools, so that none can mistake another's stream for its own.
StreamId new_stream_id() {
  static std::atomic<uint64_t> opened = 0;
  return StreamId{++opened};
}

}  // namespace

struct StreamPool::Body {
  Body(Model shared, const std::vector<InputSpec>& inputs)
      : model(std::move(shared)),
        plan(runtime::plan_pool(ModelAccess::planner(model), *queue, inputs)) {
    listed.reserve(plan.most_streams);
    for (const BatchLayout& state : plan.states) {
      const auto room = [&] { return reserve(state, plan.most_streams, graph.device); };
      next_states.push_back(room());
      states.push_back(is_batched() ? room() : nullptr);
    }
    queue->wait();  // Another thread may take the first step.
    if (is_batched()) return;
    turn_next_states = next_states;
    turn_inputs.resize(plan.inputs.size());
    turn_outputs.resize(plan.outputs.size());
    for (const BatchLayout& input : plan.inputs)
      gathered_inputs.push_back(input.is_one_run() ? nullptr : reserve(input, 1, kCpu));
    for (const BatchLayout& output : plan.outputs)
      staged_outputs.push_back(reserve(output, plan.most_streams, kCpu));
  }

  bool is_batched() const { return plan.why_in_turn.empty(); }

  void* reserve(const BatchLayout& layout, size_t streams_held, Device device) {
    return data_of(scratch.emplace_back(zeros({streams_held, layout.bytes()}, kUInt8, device)));
  }

  Stream* find(StreamId id) {
    const auto found = streams.find(id);
    return found == streams.end() ? nullptr : &found->second;
  }

  Stream& get(StreamId id) {
    if (Stream* stream = find(id)) return *stream;
    refuse("StreamPool: stream ", static_cast<uint64_t>(id), " is not open in this pool");
  }

  // Sets `listed` to the streams of a step.
  Status list(std::span<const StreamId> ids) {
    size_t count = 0;
    listed.clear();
    for (; count < ids.size(); ++count) {
      Stream* stream = find(ids[count]);
      if (stream == nullptr || std::exchange(stream->is_listed, true)) break;
      if (count < plan.most_streams) listed.push_back(stream);
    }
    for (size_t i = 0; i < count; ++i)
      (i < listed.size() ? listed[i] : find(ids[i]))->is_listed = false;
    if (count < ids.size()) {
      return runtime::refuse_stream(errors, static_cast<uint64_t>(ids[count]),
                                    find(ids[count]) != nullptr);
    }
    return count > plan.most_streams ? runtime::refuse_batch(errors, plan.most_streams, count)
                                     : Status::kOk;
  }

  Status step_batch(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
    Status status = plan.stepper->accept(errors, inputs, outputs);
    if (status != Status::kOk) return status;
    if (plan.stepper->length() != std::ssize(listed)) {
      return errors.fail(Status::kBadSize, {"the inputs hold a batch of ", plan.stepper->length(),
                                            ", but ", listed.size(), " streams are listed"});
    }
    for (size_t member = 0; member < listed.size(); ++member)
      memory.list(member, listed[member]->state);
    memory.gather(listed.size(), states);
    status = plan.stepper->run(errors, inputs, outputs, states, next_states, false);
    if (status == Status::kOk) memory.scatter(listed.size(), next_states);
    return status;
  }

  // The part of `member` in memory that holds each stream's whole, one after another.
  static std::byte* staged(void* whole, const BatchLayout& layout, size_t member) {
    return static_cast<std::byte*>(whole) + member * layout.bytes();
  }

  Status take_turn(size_t member, std::span<const InputBuffer> inputs) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      const BatchLayout& layout = plan.inputs[i];
      const void* part = gathered_inputs[i];
      if (layout.is_one_run()) {
        part = static_cast<const std::byte*>(inputs[i].data) + layout.offset(member);
      } else {
        layout.gather(gathered_inputs[i], inputs[i].data, member, listed.size());
      }
      turn_inputs[i] = {part, layout.elements(), inputs[i].dtype};
    }
    for (size_t i = 0; i < turn_outputs.size(); ++i) {
      const BatchLayout& layout = plan.outputs[i];
      turn_outputs[i] = {staged(staged_outputs[i], layout, member), layout.elements(),
                         layout.single().dtype};
    }
    for (size_t i = 0; i < states.size(); ++i) {
      states[i] = memory.place(listed[member]->state, i);
      turn_next_states[i] = staged(next_states[i], plan.states[i], member);
    }
    const Status status = plan.stepper->accept(errors, turn_inputs, turn_outputs);
    if (status != Status::kOk) return status;
    return plan.stepper->run(errors, turn_inputs, turn_outputs, states, turn_next_states, false);
  }

  // Nothing is written until every stream has run: one may still fail, and an output may be the
  // same memory as a later stream's input.
  Status step_in_turn(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) {
    Status status =
        runtime::check_buffers(errors, plan.inputs, plan.outputs, listed.size(), inputs, outputs);
    if (status == Status::kOk) status = errors.check_places(*queue, inputs, outputs, false);
    for (size_t member = 0; status == Status::kOk && member < listed.size(); ++member)
      status = take_turn(member, inputs);
    for (size_t member = 0; status == Status::kOk && member < listed.size(); ++member) {
      for (size_t i = 0; i < outputs.size(); ++i) {
        plan.outputs[i].scatter(outputs[i].data, staged(staged_outputs[i], plan.outputs[i], member),
                                member, listed.size());
      }
      for (size_t i = 0; i < states.size(); ++i) {
        queue->copy(memory.place(listed[member]->state, i),
                    staged(next_states[i], plan.states[i], member), plan.states[i].bytes());
      }
    }
    queue->wait();
    return status;
  }

  Model model;
  const graph::Graph& graph = ModelAccess::planner(model).graph();
  std::unique_ptr<Queue> queue = make_queue(graph.device);
  runtime::StepErrors errors{graph};
  runtime::PoolPlan plan;
  runtime::PoolStates memory{graph, plan.states, *queue, plan.most_streams};
  std::unordered_map<StreamId, Stream> streams;
  std::vector<Stream*> listed;
  size_t stepped = 0;  // How many streams the last step had.
  Tensors scratch;
  // What the stepper reads, and the room for the next states of a whole step.
  std::vector<void*> states;
  std::vector<void*> next_states;
  // Only when streams run in turn.
  std::vector<void*> gathered_inputs;
  std::vector<void*> staged_outputs;
  std::vector<void*> turn_next_states;
  std::vector<InputBuffer> turn_inputs;
  std::vector<OutputBuffer> turn_outputs;
};

StreamPool::StreamPool(Model model, const std::vector<InputSpec>& inputs) {
  if (const plan::Planner& planner = ModelAccess::planner(model);
      !planner.abilities().serves_pools) {
    const Device device = planner.graph().device;
    fail(
        ErrorKind::kUnsupported, "StreamPool: expected a model on the CPU, but it is on ", device,
        device.type == DeviceType::kCuda ? ". To use the GPU, turn the CUDA path 'pools' on." : "");
  }
  const RealMode real;
  if (ModelAccess::staged(model) != nullptr) {
    live_ = std::make_unique<runtime::LivePool>(std::move(model), inputs);
  } else {
    body_ = std::make_unique<Body>(std::move(model), inputs);
  }
}

StreamPool::~StreamPool() = default;
StreamPool::StreamPool(StreamPool&&) noexcept = default;
StreamPool& StreamPool::operator=(StreamPool&&) noexcept = default;

StreamId StreamPool::open() {
  const StreamId id = new_stream_id();
  const RealMode real;
  if (live_) {
    live_->open(id);
  } else {
    body_->streams.emplace(id, Stream{body_->memory.open()});
  }
  return id;
}

void StreamPool::close(StreamId stream) {
  if (live_) return live_->close(stream);
  body_->get(stream);
  body_->streams.erase(stream);
}

size_t StreamPool::size() const { return live_ ? live_->size() : body_->streams.size(); }
size_t StreamPool::max_batch() const {
  return live_ ? live_->max_batch() : body_->plan.most_streams;
}
bool StreamPool::is_batched() const { return why_in_turn().empty(); }
const std::string& StreamPool::why_in_turn() const {
  return live_ ? live_->why_in_turn() : body_->plan.why_in_turn;
}

size_t StreamPool::bytes_per_stream() const {
  if (live_) return live_->bytes_per_stream();
  // The map adds a link and a bucket to each entry.
  return body_->memory.bytes_per_stream() + sizeof(StreamId) + sizeof(Stream) + 2 * sizeof(void*);
}

Status StreamPool::step(std::span<const StreamId> streams, BufferList<InputBuffer> inputs,
                        BufferList<OutputBuffer> outputs) noexcept {
  if (live_) return live_->step(streams, inputs, outputs);
  const Status status = body_->list(streams);
  if (status != Status::kOk || streams.empty()) return status;
  body_->stepped = streams.size();
  try {
    return is_batched() ? body_->step_batch(inputs, outputs) : body_->step_in_turn(inputs, outputs);
  } catch (const std::exception& error) {
    return body_->errors.fail(error);
  }
}

std::vector<int64_t> StreamPool::output_sizes(size_t output) const {
  if (live_) return live_->output_sizes(output);
  if (output >= body_->graph.outputs.size()) {
    refuse("output_sizes: there are ", body_->graph.outputs.size(), " outputs, but got index ",
           output);
  }
  if (!is_batched())
    return body_->plan.outputs[output].sizes(body_->stepped == 0 ? max_batch() : body_->stepped);
  const std::span<const int64_t> sizes = body_->plan.stepper->output_sizes(output);
  return {sizes.begin(), sizes.end()};
}

Tensors StreamPool::finish(StreamId stream) {
  if (!live_) refuse("finish: the program is not a streaming one. Convert it with streaming().");
  const RealMode real;
  return live_->finish(stream);
}

Status StreamPool::reset(StreamId stream) noexcept {
  if (live_) return live_->reset(stream);
  Stream* found = body_->find(stream);
  if (found == nullptr)
    return runtime::refuse_stream(body_->errors, static_cast<uint64_t>(stream), false);
  try {
    body_->memory.reset(found->state);
  } catch (const std::exception& error) {
    return body_->errors.fail(error);
  }
  return Status::kOk;
}

std::string_view StreamPool::last_error() const noexcept {
  return live_ ? live_->last_error() : body_->errors.message();
}

bool StreamPool::is_finite(StreamId stream) const {
  if (live_) return live_->get(stream).is_finite();
  return body_->memory.is_finite(body_->get(stream).state);
}

NamedTensors StreamPool::state(StreamId stream) const {
  const RealMode real;
  if (live_) return live_->get(stream).named();
  return body_->memory.named(body_->get(stream).state);
}

void StreamPool::set_state(StreamId stream, const NamedTensors& state) {
  const RealMode real;
  if (live_) return live_->get(stream).set_named(state);
  body_->memory.set_named(body_->get(stream).state, state);
}

}  // namespace revenant
