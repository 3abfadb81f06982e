// Running a stack one direction of one layer at a time, where one cuDNN call cannot do it.
#pragma once

#include <functional>

#include "revenant/cuda/descriptors.h"
#include "revenant/cuda/recurrent/batch.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cuda {

// Runs one pass forwards over a batch that is time-major. `config` describes that pass alone.
using PassRunner = std::function<void(int64_t pass, const RnnConfig& config, const Batch& batch)>;

// The part of a stack that is one direction of one layer.
RnnConfig config_of_pass(RnnConfig stack, int64_t pass);

// Hands each pass its input, with every sequence turned round for the reverse direction.
void run_by_passes(Context& context, const ops::Recurrent& op, const RnnConfig& stack,
                   const Batch& batch, const PassRunner& run_pass);

// One pass through cuDNN, in pieces short enough for it. `weights` is a weight space.
void run_in_pieces(Context& context, const RnnConfig& config, const void* weights,
                   const Batch& batch);

// One pass through cuBLAS and our own gates, with any option. `weights` are the pass's operands.
void run_step_by_step(Context& context, const ops::Recurrent& op, int64_t pass,
                      const RnnConfig& config, Views weights, const Batch& batch);

}  // namespace revenant::cuda
