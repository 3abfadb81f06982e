#include "revenant/runtime/live_session.h"

#include <algorithm>
#include <bit>
#include <optional>

#include "revenant/base/text.h"
#include "revenant/runtime/streamer.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/functions.h"

namespace revenant::runtime {
namespace {

using graph::streaming::Terminal;

bool same_metas(const Metas& a, const Metas& b) {
  return std::ranges::equal(
      a, b, [](const TensorMeta& x, const TensorMeta& y) { return x.same_layout(y); });
}

size_t bytes_of(const StreamLayout::Buffer& buffer, int64_t frames) {
  return buffer.rows * buffer.run_bytes * static_cast<size_t>(frames);
}

class StagedSession final : public LiveSession {
 public:
  StagedSession(StagedModel& model, Queue& queue, StepErrors& errors)
      : model_(model), queue_(queue), errors_(errors) {}

  Tensors run(const Tensors& inputs, bool is_profiling) override;
  Tensors finish(bool is_profiling) override;
  void prepare(const std::vector<InputSpec>& inputs) override;
  bool is_prepared() const override { return prepared_ != nullptr; }
  int64_t latency() const override { return model_.timetable.lookahead(); }
  NamedTensors state() const override;
  void set_state(const NamedTensors& state) override;
  PlanInfo plan_info() const override;

  Status step(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
              bool is_profiling) noexcept override;
  Status process(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                 bool is_profiling) noexcept override;
  Status finish(std::span<const OutputBuffer> outputs, bool is_profiling) noexcept override;
  std::span<const int64_t> output_sizes(size_t output) const override {
    return output_sizes_[output];
  }
  void reset() noexcept override;
  bool is_finite() const override { return !sized_ || sized_->stream.is_finite(); }

  const std::shared_ptr<const void>& layout() const override { return prepared_; }
  size_t count_size() const override { return sized_->stream.count_size(); }
  size_t byte_size() const override { return sized_->streamer.layout().bytes; }
  void save(std::span<std::byte> bytes, std::span<int64_t> counts) const override;
  void restore(std::span<const std::byte> bytes, std::span<const int64_t> counts) override;

 private:
  struct Sized {
    Sized(StagedModel& model, Queue& queue, BlockSizes block)
        : streamer(model, queue, std::move(block)), stream(streamer.open()) {}

    Streamer streamer;
    StreamState stream;
  };

  void resize(BlockSizes block);
  int64_t size_for(const Tensors& inputs);
  void check_state_is_known() const;
  Status read_frames(std::span<const InputBuffer> inputs, int64_t& frames) const;
  Status check_outputs(std::span<const OutputBuffer> outputs) const;
  bool can_split(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) const;
  void report_sizes();
  Status give_ready(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs,
                    std::optional<int64_t> frames, bool is_profiling) noexcept;

  StagedModel& model_;
  Queue& queue_;
  StepErrors& errors_;
  std::unique_ptr<Sized> sized_;
  std::optional<NamedTensors> pending_;   // A state that was set before the sizes were known.
  std::shared_ptr<const void> prepared_;  // A new one for each prepare().
  bool is_broken_ = false;                // The device failed while the state was being replaced.
  Ints counts_;                           // The frames of each output in this call.
  std::vector<Ints> output_sizes_;
};

// The stream goes on where it was.
void StagedSession::resize(BlockSizes block) {
  const bool has_begun = sized_ && sized_->stream.frames() > model_.pipeline.warm_up;
  if (has_begun && !same_metas(block.inputs, sized_->streamer.layout().block.inputs)) {
    fail(ErrorKind::kGuard, "a stream's frames must keep their sizes, ",
         sized_->streamer.layout().block.inputs, ", but got ", block.inputs,
         ". Call finish() or reset() first.");
  }
  auto fresh = std::make_unique<Sized>(model_, queue_, std::move(block));
  if (has_begun) fresh->stream.set_named(sized_->stream.named());
  if (pending_) fresh->stream.set_named(*pending_);
  pending_.reset();
  prepared_.reset();
  sized_ = std::move(fresh);
  counts_.resize(model_.pipeline.outputs.size());
  output_sizes_.resize(counts_.size());
  for (Ints& sizes : output_sizes_) sizes.reserve(kMaxRank);
}

void StagedSession::prepare(const std::vector<InputSpec>& inputs) {
  resize(BlockSizes::of(model_, inputs));
  prepared_ = std::make_shared<char>();
  for (size_t i = 0; i < counts_.size(); ++i)
    counts_[i] =
        model_.pipeline.outputs[i].axis ? sized_->streamer.layout().room.output_frames[i] : 1;
  report_sizes();
}

// Gives the frames that the inputs have.
int64_t StagedSession::size_for(const Tensors& inputs) {
  // Longer blocks are split, which costs little and bounds the memory.
  const int64_t most = std::max<int64_t>(1024, 16 * model_.pipeline.hop);
  std::optional<int64_t> frames;
  Metas one_frame;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Terminal& declared = model_.pipeline.inputs[i];
    const std::string& name = model_.graph.inputs[i].name;
    Shape sizes = inputs[i].sizes();
    if (sizes.size() != declared.meta.sizes.size())
      fail(ErrorKind::kGuard, "input ", quote(name), ": expected ", declared.meta, ", but got ",
           meta_of(inputs[i]));
    if (declared.axis) {
      const int64_t given = std::exchange(sizes[*declared.axis], 1).value();
      if (frames.value_or(given) != given)
        fail(ErrorKind::kGuard, "input ", quote(name), " has ", given,
             " frames, but the one before has ", *frames);
      frames = given;
    }
    one_frame.push_back(TensorMeta::dense(inputs[i].dtype(), std::move(sizes)));
  }
  const int64_t wanted =
      std::min(most, static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(frames.value()))));
  const BlockSizes* held = sized_ ? &sized_->streamer.layout().block : nullptr;
  if (held == nullptr || !same_metas(held->inputs, one_frame) ||
      (held->longest < wanted && !prepared_))
    resize({std::move(one_frame), 0, wanted});
  return frames.value();
}

void StagedSession::check_state_is_known() const {
  if (is_broken_) fail(ErrorKind::kDevice, kStateUnknown);
}

Tensors StagedSession::run(const Tensors& inputs, bool is_profiling) {
  check_state_is_known();
  const int64_t frames = size_for(inputs);
  auto& [streamer, stream] = *sized_;
  if (!streamer.has_room(stream, frames))
    fail(ErrorKind::kGuard, "the program takes signals of at most ", model_.pipeline.longest,
         " frames, but this one would have ", stream.frames() + frames);
  Tensors dense;
  std::vector<InputBuffer> given;
  for (const Tensor& input : inputs)
    given.emplace_back(data_of(dense.emplace_back(input.to(kCpu).contiguous())), 0, input.dtype());
  streamer.look(stream, frames);
  Tensors results;
  Ints sizes;
  for (size_t i = 0; i < counts_.size(); ++i) {
    counts_[i] = streamer.ready(stream, i);
    streamer.output_sizes(i, counts_[i], sizes);
    results.push_back(empty(to_shape(sizes), streamer.layout().outputs[i].dtype));
  }
  const int64_t longest = streamer.layout().block.longest;
  const NamedTensors before = frames > longest ? stream.named() : NamedTensors();
  Ints written(counts_.size());
  try {
    for (int64_t first = 0; first < std::max<int64_t>(frames, 1); first += longest) {
      const int64_t count = std::min(longest, frames - first);
      streamer.look(stream, count);
      if (!streamer.advance(stream, given, {first, count, frames}, is_profiling))
        queue_.fault().raise();
      for (size_t i = 0; i < results.size(); ++i) {
        const int64_t ready = streamer.ready(stream, i);
        streamer.deliver(stream, i, data_of(results[i]), {written[i], ready, counts_[i]});
        written[i] += ready;
      }
    }
  } catch (const Error&) {
    if (!before.empty()) stream.set_named(before);
    throw;
  }
  for (Tensor& result : results) result = result.to(model_.graph.device);
  return results;
}

Tensors StagedSession::finish(bool is_profiling) {
  check_state_is_known();
  if (!sized_) {
    std::vector<InputSpec> specs;
    for (const Terminal& input : model_.pipeline.inputs) {
      Shape sizes = input.meta.sizes;
      if (input.axis) sizes[*input.axis] = 1;
      if (std::ranges::any_of(sizes, &Dim::is_symbolic))
        refuse("finish: no block has been given, so the sizes of the outputs are unknown");
      specs.emplace_back(std::move(sizes));
    }
    resize(BlockSizes::of(model_, specs));
  }
  return sized_->streamer.finish(sized_->stream, is_profiling);
}

Status StagedSession::read_frames(std::span<const InputBuffer> inputs, int64_t& frames) const {
  if (!prepared_) return errors_.fail(Status::kNotPrepared);
  if (is_broken_) return errors_.fail(Status::kFailed, {kStateUnknown});
  if (const Status status = errors_.check_input_number(inputs); status != Status::kOk)
    return status;
  if (const Status status = errors_.check_places(queue_, inputs, {}, false); status != Status::kOk)
    return status;
  const std::vector<StreamLayout::Buffer>& wanted = sized_->streamer.layout().inputs;
  std::optional<size_t> found;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const size_t unit = wanted[i].frame_elements;
    const bool streams = model_.pipeline.inputs[i].axis.has_value();
    if (streams && !found && unit > 0) found = unit == 1 ? inputs[i].count : inputs[i].count / unit;
    const size_t count = unit * (streams ? found.value_or(0) : 1);
    const Status status = errors_.check_input(i, inputs[i], {wanted[i].dtype, count});
    if (status != Status::kOk) return status;
  }
  frames = static_cast<int64_t>(found.value_or(0));
  if (sized_->streamer.has_room(sized_->stream, frames)) return Status::kOk;
  return errors_.fail(Status::kBadSize, {"the signal would pass the program's longest, of ",
                                         model_.pipeline.longest, " frames"});
}

Status StagedSession::check_outputs(std::span<const OutputBuffer> outputs) const {
  if (const Status status = errors_.check_places(queue_, {}, outputs, false); status != Status::kOk)
    return status;
  const std::vector<StreamLayout::Buffer>& wanted = sized_->streamer.layout().outputs;
  return errors_.check_outputs(outputs, [&](size_t i) {
    return StepErrors::Elements{wanted[i].dtype,
                                wanted[i].frame_elements * static_cast<size_t>(counts_[i])};
  });
}

void StagedSession::report_sizes() {
  for (size_t i = 0; i < counts_.size(); ++i)
    sized_->streamer.output_sizes(i, counts_[i], output_sizes_[i]);
}

// `frames` is the block's length, or nothing at the end.
Status StagedSession::give_ready(std::span<const InputBuffer> inputs,
                                 std::span<const OutputBuffer> outputs,
                                 std::optional<int64_t> frames, bool is_profiling) noexcept {
  auto& [streamer, stream] = *sized_;
  try {
    const int64_t count = frames.value_or(0);
    streamer.look(stream, count, !frames);
    if (!frames && !streamer.may_end()) {
      return errors_.fail(Status::kBadSize, {"the program cannot take a signal of ",
                                             stream.frames(), " frames. Give more, or reset()."});
    }
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] = streamer.ready(stream, i);
    if (const Status status = check_outputs(outputs); status != Status::kOk) return status;
    if (!streamer.advance(stream, inputs, {0, count, count}, is_profiling))
      return errors_.fail(queue_.fault());
    for (size_t i = 0; i < outputs.size(); ++i)
      streamer.deliver(stream, i, outputs[i].data, {0, counts_[i], counts_[i]});
    report_sizes();
    return Status::kOk;
  } catch (const std::exception& error) {
    return errors_.fail(error);
  }
}

// This file is compiled for size, which would leave many small calls in a step.
[[gnu::flatten]] Status StagedSession::step(std::span<const InputBuffer> inputs,
                                            std::span<const OutputBuffer> outputs,
                                            bool is_profiling) noexcept {
  int64_t frames = 0;
  if (const Status status = read_frames(inputs, frames); status != Status::kOk) return status;
  const BlockSizes& block = sized_->streamer.layout().block;
  if (frames < block.shortest || frames > block.longest) {
    return errors_.fail(Status::kBadSize, {"blocks of ", block.shortest, " to ", block.longest,
                                           " frames were prepared for, but got ", frames});
  }
  return give_ready(inputs, outputs, frames, is_profiling);
}

Status StagedSession::finish(std::span<const OutputBuffer> outputs, bool is_profiling) noexcept {
  if (!prepared_) return errors_.fail(Status::kNotPrepared);
  if (is_broken_) return errors_.fail(Status::kFailed, {kStateUnknown});
  const Status status = give_ready({}, outputs, std::nullopt, is_profiling);
  if (status == Status::kOk) reset();
  return status;
}

// Each part of an output must land only on frames of the input that have been taken.
bool StagedSession::can_split(std::span<const InputBuffer> inputs,
                              std::span<const OutputBuffer> outputs) const {
  const StreamLayout& layout = sized_->streamer.layout();
  for (size_t in = 0; in < inputs.size(); ++in) {
    for (size_t out = 0; model_.pipeline.inputs[in].axis && out < outputs.size(); ++out) {
      const bool is_in_place = inputs[in].data == outputs[out].data &&
                               layout.inputs[in].run_bytes == layout.outputs[out].run_bytes &&
                               model_.pipeline.outputs[out].rate == graph::streaming::Rate();
      if (!is_in_place &&
          overlap(inputs[in].data, inputs[in].count * element_size(inputs[in].dtype),
                  outputs[out].data, bytes_of(layout.outputs[out], counts_[out])))
        return false;
    }
  }
  return true;
}

Status StagedSession::process(std::span<const InputBuffer> inputs,
                              std::span<const OutputBuffer> outputs, bool is_profiling) noexcept {
  int64_t frames = 0;
  if (const Status status = read_frames(inputs, frames); status != Status::kOk) return status;
  auto& [streamer, stream] = *sized_;
  try {
    const int64_t start = stream.frames();
    const auto due = [&](size_t output, int64_t later) {
      const graph::streaming::Timetable& timetable = sized_->streamer.timetable();
      return model_.pipeline.outputs[output].axis
                 ? timetable.due(output, start + later) - timetable.due(output, start)
                 : 0;
    };
    if (!streamer.is_on_time(stream)) {
      return errors_.fail(
          Status::kBadStream,
          {"this stream was begun without process(). Call finish() or reset() first."});
    }
    for (size_t i = 0; i < counts_.size(); ++i) counts_[i] = due(i, frames);
    if (const Status status = check_outputs(outputs); status != Status::kOk) return status;
    const int64_t longest = streamer.layout().block.longest;
    if (frames > longest && !can_split(inputs, outputs)) {
      return errors_.fail(
          Status::kBadBuffers,
          {"a block of over ", longest,
           " frames is split, so an output may overlap an input only frame for frame"});
    }
    for (int64_t first = 0; first < frames; first += longest) {
      const int64_t count = std::min(longest, frames - first);
      streamer.look(stream, count);
      if (!streamer.advance(stream, inputs, {first, count, frames}, is_profiling))
        return errors_.fail(queue_.fault());
      for (size_t i = 0; i < outputs.size(); ++i) {
        streamer.deliver_due(stream, i, start + first, outputs[i].data,
                             {due(i, first), due(i, first + count) - due(i, first), counts_[i]});
      }
    }
    report_sizes();
    return Status::kOk;
  } catch (const std::exception& error) {
    return errors_.fail(error);
  }
}

void StagedSession::reset() noexcept {
  // Clearing it may free memory, but a session that has one was never prepared.
  pending_.reset();
  try {
    if (sized_) sized_->streamer.reset(sized_->stream);
    is_broken_ = false;
  } catch (const std::exception&) {
    is_broken_ = true;
  }
}

void StagedSession::save(std::span<std::byte> bytes, std::span<int64_t> counts) const {
  check_state_is_known();
  sized_->stream.save(bytes, counts);
}

void StagedSession::restore(std::span<const std::byte> bytes, std::span<const int64_t> counts) {
  is_broken_ = true;
  sized_->stream.restore(bytes, counts);
  is_broken_ = false;
}

NamedTensors StagedSession::state() const {
  return sized_ ? sized_->stream.named() : pending_.value_or(NamedTensors());
}

void StagedSession::set_state(const NamedTensors& state) {
  if (state.empty()) return;
  if (sized_) return sized_->stream.set_named(state);
  NamedTensors copies;
  for (const auto& [name, tensor] : state) copies.emplace_back(name, tensor.clone());
  pending_ = std::move(copies);
}

PlanInfo StagedSession::plan_info() const {
  if (!sized_) refuse("plan_info: call prepare() or run() first");
  return sized_->streamer.plan_info();
}

}  // namespace

std::unique_ptr<LiveSession> make_live_session(StagedModel& model, Queue& queue,
                                               StepErrors& errors) {
  return std::make_unique<StagedSession>(model, queue, errors);
}

}  // namespace revenant::runtime
