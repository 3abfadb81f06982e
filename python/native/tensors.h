// Tensors to and from Python's arrays.
#pragma once

#include <string_view>

#include "revenant/python/native/bindings.h"
#include "revenant/tensor/tensor.h"

namespace revenant::python {

enum class Access : uint8_t { kRead, kWrite };

// A tensor on the memory of an array, if it can be. Anything else that numpy takes is converted;
// Python's own numbers become `expected`. `name` is for messages.
Tensor tensor_from(nb::handle object, std::string_view name,
                   std::optional<DType> expected = std::nullopt, Access access = Access::kRead);
// From a list of (name, array).
NamedTensors named_tensors_from(nb::handle pairs);

// A numpy array on the tensor's memory; or on a copy, if that is on a GPU or holds bfloat16.
nb::object to_numpy(const Tensor& tensor);
nb::dict to_numpy(const NamedTensors& tensors);

DType dtype_from(nb::handle name);

}  // namespace revenant::python
