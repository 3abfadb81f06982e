#include "revenant/tensor/accessors.h"

#include "revenant/tensor/tensor_access.h"

namespace revenant {

const TensorMeta& meta_of(const Tensor& tensor) { return TensorAccess::body(tensor).meta; }

std::byte* data_of(const Tensor& tensor) {
  const auto& [storage, meta] = TensorAccess::body(tensor);
  const auto& body = TensorAccess::body(storage);
  auto* first = static_cast<std::byte*>(body.data);
  if (body.pager) [[unlikely]] {
    const ByteRange range = byte_range(meta);
    first = body.pager->page_in(first, range.begin.value(), range.end.value());
  }
  if (first == nullptr) return nullptr;
  return first + meta.offset.value() * static_cast<int64_t>(element_size(meta.dtype));
}

std::byte* data_of(const Storage& storage) {
  const auto& body = TensorAccess::body(storage);
  auto* first = static_cast<std::byte*>(body.data);
  return body.pager ? body.pager->page_in(first, 0, body.nbytes.value()) : first;
}

const void* handle_of(const Tensor& tensor) { return TensorAccess::address(tensor); }

Tensor tensor_on(Storage storage, TensorMeta meta) {
  return TensorAccess::make(std::move(storage), std::move(meta));
}

Tensor list_operand(Shape values) {
  TensorMeta meta = TensorMeta::dense(kInt64, {values.size()});
  meta.values = std::move(values);
  return tensor_on({}, std::move(meta));
}

bool is_list_operand(const Tensor& tensor) { return !TensorAccess::body(tensor).storage.defined(); }

DType dtype_of(const TensorOrScalar& operand) { return TensorAccess::dtype(operand); }

bool is_number(const TensorOrScalar& operand) { return TensorAccess::tensor(operand) == nullptr; }

Tensor as_tensor(const TensorOrScalar& operand, DType dtype) {
  return TensorAccess::convert(operand, dtype);
}

}  // namespace revenant
