#include "revenant/tensor/functions/creation.h"

#include "revenant/base/text.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {

Tensor empty(const Shape& sizes, DType dtype, Device device) {
  // A graph must define every value.
  if (is_tracing()) return zeros(sizes, dtype, device);
  return allocate_tensor(TensorMeta::dense(dtype, sizes), device);
}

Tensor zeros(const Shape& sizes, DType dtype, Device device) {
  return full(sizes, 0, dtype, device);
}

Tensor ones(const Shape& sizes, DType dtype, Device device) {
  return full(sizes, 1, dtype, device);
}

Tensor full(const Shape& sizes, const TensorOrScalar& value, DType dtype, Device device) {
  return call(ops::Full{}, {as_tensor(value, dtype), list_operand(sizes)}, device);
}

Tensor zeros_like(const Tensor& other) {
  return zeros(other.sizes(), other.dtype(), other.device());
}

Tensor ones_like(const Tensor& other) { return ones(other.sizes(), other.dtype(), other.device()); }

Tensor arange(const Dim& end, Device device) { return arange(0, end, 1, device); }

Tensor arange(const Dim& start, const Dim& end, const Dim& step, Device device) {
  return call(ops::Arange{}, {list_operand({start}), list_operand({end}), list_operand({step})},
              device);
}

Tensor from_blob(void* data, const Shape& sizes, DType dtype, Device device) {
  const int64_t nbytes = TensorMeta::dense(dtype, sizes).nbytes().value();
  return {Storage::wrap(data, static_cast<size_t>(nbytes), device), dtype, sizes};
}

Tensor internal::literal(DType dtype, size_t count, const std::optional<Shape>& sizes,
                         void** data) {
  const RealMode real;
  TensorMeta meta = TensorMeta::dense(dtype, sizes.value_or(Shape{count}));
  if (!meta.numel().same_as(count))
    refuse("tensor: ", count, " values do not fit the sizes ", meta.sizes);
  Tensor result = allocate_tensor(std::move(meta), kCpu);
  TensorAccess::body(result.storage()).is_literal = true;
  *data = data_of(result);
  return result;
}

}  // namespace revenant
