#include "revenant/cuda/recurrent/passes.h"

#include "revenant/cuda/recurrent/cudnn_stack.h"

namespace revenant::cuda {
namespace {

// The time-major batch of one pass, with that pass's part of the states.
Batch batch_of_pass(const Batch& stack, int64_t pass, const RnnConfig& config, void* x, void* y) {
  const auto part = [&](void* states, int64_t size) {
    return states != nullptr ? advance(states, pass * stack.size() * size, stack.dtype) : nullptr;
  };
  return {stack.dtype,
          false,
          stack.steps,
          stack.lengths,
          x,
          y,
          part(stack.h0, config.out),
          part(stack.c0, config.hidden),
          part(stack.h, config.out),
          part(stack.c, config.hidden)};
}

}  // namespace

RnnConfig config_of_pass(RnnConfig stack, int64_t pass) {
  if (pass >= stack.directions) stack.features = stack.out * stack.directions;
  stack.layers = stack.directions = 1;
  return stack;
}

void run_by_passes(Context& context, const ops::Recurrent& op, const RnnConfig& stack,
                   const Batch& batch, const PassRunner& run_pass) {
  const int64_t rows = batch.steps * batch.size();
  const int64_t joined = stack.out * stack.directions;
  const auto buffer = [&](int64_t features) {
    return context.buffer(bytes_of(rows * features, batch.dtype));
  };
  const Buffer lengths = batch.upload_lengths(context);
  const Buffer x = buffer(std::max(stack.features, joined));
  const Buffer y = buffer(stack.out);
  Buffer below;
  for (int64_t layer = 0; layer < stack.layers; ++layer) {
    Buffer above = buffer(layer + 1 < stack.layers ? joined : 0);
    for (int64_t direction = 0; direction < stack.directions; ++direction) {
      const int64_t pass = layer * stack.directions + direction;
      const RnnConfig config = config_of_pass(stack, pass);
      const Batch part = batch_of_pass(batch, pass, config, x.get(), y.get());
      const bool reverse = direction == 1 || op.direction == ops::Recurrent::Direction::kReverse;
      const auto retime = [&](const kernels::Sequences& to, const kernels::Sequences& from,
                              int64_t features) {
        launch(context, rows * features,
               kernels::Retime{to, from, array_of(lengths.get(), kInt64), batch.size(), features,
                               reverse});
      };
      retime(part.sequences(part.x, config.features),
             batch.sequences(below ? below.get() : batch.x, config.features), config.features);
      run_pass(pass, config, part);
      void* out = advance(above ? above.get() : batch.y, direction * stack.out, batch.dtype);
      retime(batch.sequences(out, joined), part.sequences(part.y, stack.out), stack.out);
    }
    below = std::move(above);
  }
}

void run_in_pieces(Context& context, const RnnConfig& config, const void* weights,
                   const Batch& batch) {
  const size_t h_bytes = bytes_of(batch.size() * config.out, batch.dtype);
  const size_t c_bytes =
      batch.c != nullptr ? bytes_of(batch.size() * config.hidden, batch.dtype) : 0;
  const Buffer h = context.buffer(h_bytes);
  const Buffer c = context.buffer(c_bytes);
  Batch piece = batch;
  for (int64_t first = 0; first < batch.steps; first += kMaxCudnnSteps) {
    if (first > 0) {
      context.copy(h.get(), batch.h, h_bytes);
      context.copy(c.get(), batch.c, c_bytes);
      piece.h0 = h.get();
      piece.c0 = c.get();
    }
    piece.steps = std::min(batch.steps - first, kMaxCudnnSteps);
    std::ranges::transform(batch.lengths, piece.lengths.begin(), [&](int64_t length) {
      return std::clamp<int64_t>(length - first, 0, piece.steps);
    });
    piece.x = advance(batch.x, first * batch.size() * config.features, batch.dtype);
    piece.y = advance(batch.y, first * batch.size() * config.out, batch.dtype);
    CudnnStack::get(context, config).forward(context, weights, piece);
  }
}

}  // namespace revenant::cuda
