#pragma once

#include <optional>

#include "revenant/cuda/recurrent/batch.h"
#include "revenant/cuda/recurrent/weight_space.h"

namespace revenant::cuda {

// A stack of layers as cuDNN runs it, with the descriptors of its last batch. For one thread.
class CudnnStack {
 public:
  using Key = std::pair<Device, RnnConfig>;

  // This thread's stack, valid until the next is asked for.
  static CudnnStack& get(Context& context, const RnnConfig& config);
  CudnnStack(const Key& key, Context& context);

  const WeightSpace& space() const { return space_; }
  // For 1 to kMaxCudnnSteps steps.
  void forward(Context& context, const void* weights, const Batch& batch);

 private:
  // The descriptors of a batch in which no sequence is empty.
  struct Shape {
    bool batch_first;
    int64_t steps;
    Ints lengths;
    Descriptor<cudnnRNNDataDescriptor_t> x, y;
    Descriptor<cudnnTensorDescriptor_t> h, c;
    bool tries_persistent;
  };

  void describe(const Batch& batch);
  cudnnStatus_t attempt(Context& context, cudnnRNNDescriptor_t rnn, const void* weights,
                        const Batch& batch) const;
  void finish_short_sequences(Context& context, const Batch& batch) const;

  RnnConfig config_;
  Descriptor<cudnnRNNDescriptor_t> standard_;
  WeightSpace space_;
  std::optional<Descriptor<cudnnRNNDescriptor_t>> persistent_;
  std::optional<Shape> shape_;
};

}  // namespace revenant::cuda
