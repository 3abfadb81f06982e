#include "revenant/cuda/recurrent/passes.h"

namespace revenant::cuda {
namespace {

// The time-major batch of one pass, with that pass's part of the states.
Batch batch_of_pass(Batch batch, int64_t pass, const RnnConfig& config, void* x, void* y) {
  batch.batch_first = false;
  batch.x = x;
  batch.y = y;
  for (void** states : {&batch.h0, &batch.h})
    *states = batch.state_of_pass(*states, pass, config.out);
  for (void** states : {&batch.c0, &batch.c})
    *states = batch.state_of_pass(*states, pass, config.hidden);
  return batch;
}

// A pass's input and output, and two outputs of inner layers.
std::array<size_t, 4> sequence_bytes(const RnnConfig& stack, const Batch& batch) {
  const int64_t joined = stack.out * stack.directions;
  const auto bytes = [&](int64_t features) {
    return bytes_of(batch.steps * batch.size() * features, batch.dtype);
  };
  return {bytes(std::max(stack.features, joined)), bytes(stack.out),
          bytes(stack.layers > 1 ? joined : 0), bytes(stack.layers > 2 ? joined : 0)};
}

// h and c between two pieces.
std::array<size_t, 2> state_bytes(const RnnConfig& config, const Batch& batch) {
  return {bytes_of(batch.size() * config.out, batch.dtype),
          config.mode == CUDNN_LSTM ? bytes_of(batch.size() * config.hidden, batch.dtype) : 0};
}

}  // namespace

RnnConfig config_of_pass(RnnConfig stack, int64_t pass) {
  if (pass >= stack.directions) stack.features = stack.out * stack.directions;
  stack.layers = stack.directions = 1;
  return stack;
}

size_t scratch_by_passes(const RnnConfig& stack, const Batch& batch) {
  return Scratch::room_for_each(sequence_bytes(stack, batch));
}

void run_by_passes(const Call& call, const ops::Recurrent& op, const RnnConfig& stack,
                   const Batch& batch, PassRunner run_pass) {
  const int64_t joined = stack.out * stack.directions;
  auto [x, y, inner, other_inner] = call.scratch.take_each(sequence_bytes(stack, batch));
  void* below = batch.x;
  for (int64_t layer = 0; layer < stack.layers; ++layer) {
    void* above = layer + 1 < stack.layers ? inner : batch.y;
    for (int64_t direction = 0; direction < stack.directions; ++direction) {
      const int64_t pass = layer * stack.directions + direction;
      const RnnConfig config = config_of_pass(stack, pass);
      const Batch part = batch_of_pass(batch, pass, config, x, y);
      const bool reverse = direction == 1 || op.direction == ops::Recurrent::Direction::kReverse;
      const auto retime = [&](const kernels::Sequences& to, const kernels::Sequences& from,
                              int64_t features) {
        launch(
            call.context, batch.steps * batch.size() * features,
            kernels::Retime{to, from, batch.lengths_on_device(), batch.size(), features, reverse});
      };
      retime(part.sequences(part.x, config.features), batch.sequences(below, config.features),
             config.features);
      call.scratch.lend([&] { run_pass(pass, part); });
      void* out = advance(above, direction * stack.out, batch.dtype);
      retime(batch.sequences(out, joined), part.sequences(part.y, stack.out), stack.out);
    }
    below = above;
    std::swap(inner, other_inner);
  }
}

size_t scratch_in_pieces(Context& context, const CudnnStack& pass, Batch batch) {
  batch.batch_first = false;
  batch.steps = std::min(batch.steps, kMaxCudnnSteps);
  return Scratch::room_for_each(state_bytes(pass.config(), batch)) +
         Scratch::room_for(pass.workspace_bytes(context, batch));
}

void run_in_pieces(const Call& call, const CudnnStack& pass, const void* weights,
                   const Batch& batch) {
  const RnnConfig& config = pass.config();
  const std::array<size_t, 2> bytes = state_bytes(config, batch);
  const auto [h, c] = call.scratch.take_each(bytes);
  Batch piece = batch;
  for (int64_t first = 0; first < batch.steps; first += kMaxCudnnSteps) {
    if (first > 0) {
      call.context.copy(h, batch.h, bytes[0]);
      call.context.copy(c, batch.c, bytes[1]);
      piece.h0 = h;
      piece.c0 = c;
    }
    piece.steps = std::min(batch.steps - first, kMaxCudnnSteps);
    piece.earlier_steps = first;
    piece.x = advance(batch.x, first * batch.size() * config.features, batch.dtype);
    piece.y = advance(batch.y, first * batch.size() * config.out, batch.dtype);
    pass.forward(call, weights, piece);
  }
}

}  // namespace revenant::cuda
