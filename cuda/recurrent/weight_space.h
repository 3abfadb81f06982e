// Where cuDNN keeps a stack's weights.
#pragma once

#include <optional>
#include <vector>

#include "revenant/cuda/context.h"
#include "revenant/cuda/descriptors.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cuda {

// Which block of a parameter's rows holds a gate, counted in PyTorch's and cuDNN's order.
int64_t block_of_gate(const ops::Recurrent& op, int64_t gate);

// The offsets that cuDNN reports, in elements. `weights` below are the op's weight operands.
class WeightSpace {
 public:
  WeightSpace(Context& context, const RnnConfig& config, cudnnRNNDescriptor_t rnn);
  bool operator==(const WeightSpace&) const = default;

  size_t nbytes() const { return nbytes_; }
  // The offset of each weight that is present, if each can be one view and they fill the space.
  std::optional<Ints> offsets(const ops::Recurrent& op, Views weights) const;
  // Whether the weights are those views of one storage. Reads no pointer.
  bool holds(const ops::Recurrent& op, Views weights) const;
  // Fills a space with a copy of the weights, and zeros for absent biases.
  void pack(Context& context, const ops::Recurrent& op, Views weights, void* space) const;

 private:
  // One gate of one parameter, or a projection.
  struct Block {
    size_t weight;
    int64_t gate;
    int64_t offset;
    int64_t elements;

    bool operator==(const Block&) const = default;
  };

  // Where a block lies in its parameter.
  static int64_t source_offset(const ops::Recurrent& op, const Block& block);

  size_t nbytes_ = 0;
  std::vector<Block> blocks_;
};

}  // namespace revenant::cuda
