#include "revenant/cuda/recurrent/batch.h"

namespace revenant::cuda {

using ops::Recurrent;

int64_t Batch::shortest() const {
  int64_t least = steps;
  for (int64_t row = 0; lengths.present && row < rows; ++row) least = std::min(least, length(row));
  return least;
}

int64_t Batch::longest() const {
  int64_t most = lengths.present ? 0 : steps;
  for (int64_t row = 0; lengths.present && row < rows; ++row) most = std::max(most, length(row));
  return most;
}

Batch batch_of(const Recurrent& op, Views operands, Views results) {
  const auto data = [](const View& view) { return view.present ? view.data : nullptr; };
  const View& x = operands[Recurrent::kInput];
  return {x.dtype,
          op.batch_first,
          x.sizes[op.batch_first ? 1 : 0],
          x.sizes[op.batch_first ? 0 : 1],
          operands[Recurrent::kLengths],
          x.data,
          results[0].data,
          data(operands[Recurrent::kH0]),
          data(operands[Recurrent::kC0]),
          results[1].data,
          data(results[2])};
}

void start_state(const Context& context, void* state, const void* initial, size_t nbytes) {
  if (initial == nullptr) return context.zero(state, nbytes);
  context.copy(state, initial, nbytes);
}

RecurrentKernel::RecurrentKernel(Recurrent op, const KernelRequest& request)
    : QueuedKernel(request), op_(std::move(op)) {
  if (const View& lengths = request.operands[Recurrent::kLengths]; lengths.present)
    reserve(bytes_of(lengths));
}

void RecurrentKernel::queue(const Call& call) const {
  Batch batch = batch_of(op_, call.operands, call.results);
  for (int64_t row = 0; batch.lengths.present && row < batch.size(); ++row) {
    const int64_t length = host_integer(batch.lengths, row);
    if (length < 0 || length > batch.steps)
      return refuse_length(&call.queue.fault(), row, length, batch.steps);
  }
  if (batch.steps == 0) {
    start_state(call.context, batch.h, batch.h0, bytes_of(call.results[1]));
    if (batch.c != nullptr) start_state(call.context, batch.c, batch.c0, bytes_of(call.results[2]));
    return;
  }
  if (batch.lengths.present) {
    batch.uploaded_lengths = call.scratch.take(bytes_of(batch.lengths));
    call.queue.upload(batch.uploaded_lengths, batch.lengths.data, bytes_of(batch.lengths));
  }
  run_batch(call, batch);
}

}  // namespace revenant::cuda
