// Making tensors. Under FakeMode all of these but tensor() and from_blob() are fake.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <vector>

#include "revenant/tensor/tensor.h"

namespace revenant {

// Uninitialised elements.
Tensor empty(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
// Filled with one value, which is converted to `dtype`.
Tensor zeros(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
Tensor ones(const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);
Tensor full(const Shape& sizes, const TensorOrScalar& value, DType dtype = kFloat32,
            Device device = kCpu);
// With the sizes, dtype and device of `other`.
Tensor zeros_like(const Tensor& other);
Tensor ones_like(const Tensor& other);

// The int64 values from `start` up to, but not including, `end`.
Tensor arange(const Dim& end, Device device = kCpu);
Tensor arange(const Dim& start, const Dim& end, const Dim& step = 1, Device device = kCpu);

// A row-major tensor on memory that you own and keep alive. Nothing is copied.
Tensor from_blob(void* data, const Shape& sizes, DType dtype = kFloat32, Device device = kCpu);

namespace internal {
Tensor literal(DType dtype, size_t count, const std::optional<Shape>& sizes, void** data);
}

// A CPU tensor holding a copy of `values`; a vector unless `sizes` is given. T decides the dtype,
// so 0.5 gives float64 and 1 gives int32. It keeps its values under FakeMode, and becomes a
// constant when traced.
template <typename T>
Tensor tensor(const std::vector<T>& values, const std::optional<Shape>& sizes = std::nullopt) {
  void* data = nullptr;
  Tensor result = internal::literal(dtype_of<T>(), values.size(), sizes, &data);
  std::copy(values.begin(), values.end(), static_cast<T*>(data));
  return result;
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, std::initializer_list<Dim> sizes) {
  return tensor(std::vector<T>(values), Shape(sizes));
}
template <typename T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::vector<T>(values));
}

}  // namespace revenant
