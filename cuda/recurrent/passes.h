// Running a stack one direction of one layer at a time, where one cuDNN call cannot do it. Beside
// each function is one that gives the scratch memory that it takes, for batches up to that one.
#pragma once

#include "absl/functional/function_ref.h"
#include "revenant/cuda/recurrent/cudnn_stack.h"

namespace revenant::cuda {

// Runs one pass forwards over a batch that is time-major.
using PassRunner = absl::FunctionRef<void(int64_t pass, const Batch& batch)>;

// The part of a stack that is one direction of one layer.
RnnConfig config_of_pass(RnnConfig stack, int64_t pass);

// Hands each pass its input, with every sequence turned round for the reverse direction.
void run_by_passes(const Call& call, const ops::Recurrent& op, const RnnConfig& stack,
                   const Batch& batch, PassRunner run_pass);
size_t scratch_by_passes(const RnnConfig& stack, const Batch& batch);

// One pass through cuDNN, in pieces short enough for it. `weights` is a weight space.
void run_in_pieces(const Call& call, const CudnnStack& pass, const void* weights,
                   const Batch& batch);
size_t scratch_in_pieces(Context& context, const CudnnStack& pass, Batch batch);

// One pass through cuBLAS and our own gates, with any option. `weights` are the pass's operands.
void run_step_by_step(const Call& call, const ops::Recurrent& op, int64_t pass,
                      const RnnConfig& config, Views weights, const Batch& batch);
size_t scratch_step_by_step(const ops::Recurrent& op, const RnnConfig& config, const Batch& batch);

}  // namespace revenant::cuda
