// Handing tensors' bytes to a writer. Internal.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "revenant/tensor/tensor.h"

namespace revenant {

// Gives the values of the tensor at `position`, just before they are written.
using FetchTensor = std::function<Tensor(size_t position)>;

// A tensor's elements in row-major order, piece by piece, so that no whole copy is made of a
// strided tensor or of one on a GPU.
class RowMajorBytes {
 public:
  explicit RowMajorBytes(const Tensor& tensor);

  // The next piece, valid until the next call; empty at the end.
  std::span<const std::byte> next();

 private:
  Tensors pending_;  // The last comes first.
  Tensor current_;
};

// Throws unless every tensor is defined, has sizes that are numbers, and has a name of its own.
void check_writable(const NamedTensors& tensors);

}  // namespace revenant
