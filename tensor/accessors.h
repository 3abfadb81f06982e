// What the engine asks of a Tensor beyond its public methods. Internal.
#pragma once

#include <cstddef>

#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

// Valid while the tensor lives.
const TensorMeta& meta_of(const Tensor& tensor);

// The first element of a real tensor, or the first byte of a real storage. Neither asks a trace
// whether it may be read.
std::byte* data_of(const Tensor& tensor);
std::byte* data_of(const Storage& storage);

// Equal for copies of one handle, and for nothing else that is alive.
const void* handle_of(const Tensor& tensor);

// A view of `storage` that the caller knows to lie inside it.
Tensor tensor_on(Storage storage, TensorMeta meta);

// An int64 operand that only a shape rule reads, such as reshape's sizes. It has no storage.
Tensor list_operand(Shape values);
bool is_list_operand(const Tensor& tensor);

// The tensor's dtype; for a number, bool, int64 or float32.
DType dtype_of(const TensorOrScalar& operand);
bool is_number(const TensorOrScalar& operand);
// A number becomes a tensor with no axes.
Tensor as_tensor(const TensorOrScalar& operand, DType dtype);

}  // namespace revenant
