// The insides of Storage and Tensor, for the few files that manage their memory. Others use
// accessors.h. Internal.
#pragma once

#include <cstddef>
#include <memory>

#include "revenant/tensor/accessors.h"
#include "revenant/tensor/backend.h"

namespace revenant {

// Stands before a storage whose bytes are not always in memory. data_of() asks it first, on any
// thread.
class Pager {
 public:
  virtual ~Pager() = default;

  // Makes the bytes from `begin` to `end` readable for good, and gives the storage's first byte.
  // `data` is that of the storage's body.
  virtual std::byte* page_in(std::byte* data, int64_t begin, int64_t end) = 0;
};

struct Storage::Body {
  Body(Dim size, Device where);
  ~Body();
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;

  uint64_t id;
  Dim nbytes;
  Device device;
  bool is_fake = false;
  // Holds numbers written in the code, so it stays real under FakeMode.
  bool is_literal = false;
  void* data = nullptr;
  std::shared_ptr<Backend> allocator;  // Null unless `data` is ours to free.
  std::shared_ptr<void> owner;
  std::shared_ptr<Pager> pager;  // Null for all but a Model's weights.
  // For a fake copy of a literal: the same bytes on the CPU.
  Storage literal_bytes;
};

struct Tensor::Body {
  Storage storage;
  TensorMeta meta;
};

struct TensorAccess {
  static Storage::Body& body(const Storage& storage) { return *storage.body_; }
  static const Tensor::Body& body(const Tensor& tensor) { return tensor.body(); }
  static const void* address(const Tensor& tensor) { return tensor.body_.get(); }
  static Tensor make(Storage storage, TensorMeta meta);
  // How many tensors and Storage handles hold this storage.
  static long use_count(const Storage& storage) { return storage.body_.use_count(); }
  static const Tensor* tensor(const TensorOrScalar& operand) {
    return operand.is_tensor_ ? &operand.tensor_ : nullptr;
  }
  static DType dtype(const TensorOrScalar& operand) {
    return operand.is_tensor_ ? operand.tensor_.dtype() : operand.dtype_;
  }
  static Tensor convert(const TensorOrScalar& operand, DType wanted);
};

}  // namespace revenant
