#include "revenant/runtime/live_pool.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/model_access.h"
#include "revenant/runtime/pool_plan.h"
#include "revenant/tensor/registry.h"

namespace revenant::runtime {
namespace {

using graph::streaming::Terminal;

BatchLayout layout_along(TensorMeta single, const std::optional<size_t>& axis) {
  return {std::move(single), axis ? std::optional(graph::RowPlace{*axis}) : std::nullopt};
}

}  // namespace

LivePool::Batch LivePool::read_batch(const StagedModel& model,
                                     const std::vector<InputSpec>& inputs) {
  Batch batch;
  batch.most = kMostInTurn;
  const std::vector<Terminal>& declared = model.pipeline.inputs;
  if (inputs.size() != declared.size())
    refuse("StreamPool: expected ", declared.size(), " inputs, but got ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    Shape sizes = InputSpecAccess::sizes(inputs[i]);
    std::optional<size_t>& batch_axis = batch.input_axes.emplace_back();
    for (size_t axis = 0; axis < std::min(sizes.size(), declared[i].meta.sizes.size()); ++axis) {
      if (!sizes[axis].is_symbolic()) continue;
      const Dim& own = declared[i].meta.sizes[axis];
      const int64_t most = symbolic::upper_bound(sizes[axis]);
      if (axis == declared[i].axis || batch_axis || symbolic::as_symbol(own) == nullptr ||
          !batch.declared.value_or(own).same_as(own) || most < 1 || most > INT32_MAX) {
        refuse("StreamPool: input ", quote(model.graph.inputs[i].name), " is ", declared[i].meta,
               ", but got ", InputSpecAccess::sizes(inputs[i]),
               ". Give a number for time, and a symbol with a maximum only for a batch that the "
               "program leaves open.");
      }
      batch.declared = own;
      batch.most = static_cast<size_t>(most);
      batch_axis = axis;
      sizes[axis] = 1;
    }
    batch.single.emplace_back(std::move(sizes));
  }
  return batch;
}

LivePool::LivePool(Model model, const std::vector<InputSpec>& inputs)
    : model_(std::move(model)),
      queue_(make_queue(ModelAccess::planner(model_).graph().device)),
      errors_(ModelAccess::planner(model_).graph()),
      batch_(read_batch(*ModelAccess::staged(model_), inputs)),
      streamer_(*ModelAccess::staged(model_), *queue_,
                BlockSizes::of(*ModelAccess::staged(model_), batch_.single)) {
  const StreamLayout& layout = streamer_.layout();
  const graph::streaming::Pipeline& pipeline = streamer_.model().pipeline;
  for (size_t i = 0; i < inputs.size(); ++i) {
    TensorMeta single = layout.block.inputs[i];
    if (const std::optional<size_t>& axis = pipeline.inputs[i].axis)
      single.sizes[*axis] = layout.block.longest;
    single = TensorMeta::dense(single.dtype, single.sizes);
    inputs_.push_back(batch_.declared ? layout_along(single, batch_.input_axes[i])
                                      : BatchLayout::end_to_end(single));
    std::vector<std::byte>& part = parts_.emplace_back(inputs_[i].bytes());
    turn_inputs_.emplace_back(part.data(), inputs_[i].elements(), single.dtype);
  }
  for (const Terminal& output : pipeline.outputs) {
    if (output.axis && layout.block.longest % output.rate.per != 0)
      refuse("StreamPool: a block must be a multiple of ", output.rate.per, " frames, but is ",
             layout.block.longest);
    output_frames_.push_back(
        output.axis ? layout.block.longest / output.rate.per * output.rate.frames : 0);
    outputs_.push_back(output_layout(outputs_.size()));
    parts_.emplace_back(outputs_.back().bytes());
  }
  listed_.reserve(batch_.most);
}

BatchLayout LivePool::output_layout(size_t index) const {
  const Terminal& output = streamer_.model().pipeline.outputs[index];
  Ints sizes;
  streamer_.output_sizes(index, output_frames_[index], sizes);
  TensorMeta single = TensorMeta::dense(output.meta.dtype, to_shape(sizes));
  if (!batch_.declared || !output.axis) return BatchLayout::end_to_end(std::move(single));
  const auto is_batch = [&](const Dim& size) { return size.same_as(batch_.declared.value()); };
  if (std::ranges::count_if(output.meta.sizes, is_batch) != 1) {
    fail(ErrorKind::kUnsupported, "StreamPool: output ",
         quote(streamer_.model().graph.outputs[index].name), " is ", output.meta,
         ", which has no one axis for the batch");
  }
  return layout_along(std::move(single), std::ranges::find_if(output.meta.sizes, is_batch) -
                                             output.meta.sizes.begin());
}

StreamState& LivePool::get(StreamId id) {
  const auto found = streams_.find(id);
  if (found == streams_.end())
    refuse("StreamPool: stream ", static_cast<uint64_t>(id), " is not open in this pool");
  return found->second;
}

void LivePool::close(StreamId id) {
  get(id);
  streams_.erase(id);
}

size_t LivePool::bytes_per_stream() const {
  const StreamState stream = streamer_.open();
  return streamer_.layout().bytes + sizeof(stream) + 2 * stream.count_size() * sizeof(int64_t);
}

Status LivePool::list(std::span<const StreamId> ids) {
  listed_.clear();
  if (ids.size() > batch_.most) return refuse_batch(errors_, batch_.most, ids.size());
  for (const StreamId id : ids) {
    const auto found = streams_.find(id);
    const auto number = static_cast<uint64_t>(id);
    if (found == streams_.end() || std::ranges::count(listed_, &found->second) > 0)
      return refuse_stream(errors_, number, found != streams_.end());
    if (!streamer_.is_on_time(found->second)) {
      return errors_.fail(Status::kBadStream, {"stream ", number,
                                               " has the state of a session that stepped or "
                                               "pushed, where a pool needs that of process"});
    }
    if (!streamer_.has_room(found->second, streamer_.layout().block.longest)) {
      return errors_.fail(Status::kBadSize,
                          {"stream ", number, " would pass the program's longest signal, of ",
                           streamer_.model().pipeline.longest, " frames"});
    }
    listed_.push_back(&found->second);
  }
  return Status::kOk;
}

bool LivePool::take_turn(size_t member, std::span<const InputBuffer> inputs) {
  const int64_t frames = streamer_.layout().block.longest;
  for (size_t i = 0; i < inputs.size(); ++i)
    inputs_[i].gather(parts_[i].data(), inputs[i].data, member, listed_.size());
  streamer_.look(*listed_[member], frames);
  return streamer_.advance(*listed_[member], turn_inputs_, {0, frames, frames}, false);
}

// Nothing is written until every stream has run: one may still fail, and an output may be the same
// memory as a later stream's input.
Status LivePool::step(std::span<const StreamId> ids, std::span<const InputBuffer> inputs,
                      std::span<const OutputBuffer> outputs) noexcept {
  Status status = list(ids);
  if (status != Status::kOk || ids.empty()) return status;
  status = check_buffers(errors_, inputs_, outputs_, ids.size(), inputs, outputs);
  if (status == Status::kOk) status = errors_.check_places(*queue_, inputs, outputs, false);
  if (status != Status::kOk) return status;
  size_t member = 0;
  const auto give_up = [&](const auto& cause) {
    while (member > 0) listed_[--member]->undo();
    return errors_.fail(cause);
  };
  try {
    for (; member < listed_.size(); ++member) {
      if (!take_turn(member, inputs)) return give_up(queue_->fault());
    }
    for (size_t row = 0; row < listed_.size(); ++row) {
      const int64_t earlier = listed_[row]->frames() - streamer_.layout().block.longest;
      for (size_t i = 0; i < outputs.size(); ++i) {
        std::byte* part = parts_[inputs.size() + i].data();
        streamer_.deliver_due(*listed_[row], i, earlier, part,
                              {0, output_frames_[i], output_frames_[i]});
        outputs_[i].scatter(outputs[i].data, part, row, listed_.size());
      }
    }
  } catch (const std::exception& error) {
    return give_up(error);
  }
  stepped_ = ids.size();
  return Status::kOk;
}

Ints LivePool::output_sizes(size_t output) const {
  if (output >= outputs_.size())
    refuse("output_sizes: there are ", outputs_.size(), " outputs, but got index ", output);
  return outputs_[output].sizes(stepped_ == 0 ? batch_.most : stepped_);
}

Status LivePool::reset(StreamId id) noexcept {
  const auto found = streams_.find(id);
  if (found == streams_.end()) return refuse_stream(errors_, static_cast<uint64_t>(id), false);
  try {
    streamer_.reset(found->second);
  } catch (const std::exception& error) {
    return errors_.fail(error);
  }
  return Status::kOk;
}

}  // namespace revenant::runtime
