#pragma once

#include <memory>

#include "revenant/cuda/recurrent/batch.h"
#include "revenant/cuda/recurrent/weight_space.h"

namespace revenant::cuda {

// A stack of layers as cuDNN runs it. Immutable: each thread has descriptors of its own.
class CudnnStack {
 public:
  // Asking cuDNN for a layout takes long, so each thread keeps its latest stacks.
  static std::shared_ptr<const CudnnStack> get(Context& context, const RnnConfig& config);
  CudnnStack(Context& context, const RnnConfig& config);

  const RnnConfig& config() const { return config_; }
  const WeightSpace& space() const { return space_; }
  // The scratch memory for batches of up to these sizes. It reads none of the batch's data.
  size_t workspace_bytes(Context& context, const Batch& largest) const;
  // For 1 to kMaxCudnnSteps steps.
  void forward(const Call& call, const void* weights, const Batch& batch) const;

 private:
  void finish_short_sequences(Context& context, const Batch& batch) const;

  RnnConfig config_;
  WeightSpace space_;
  bool has_persistent_;
};

}  // namespace revenant::cuda
