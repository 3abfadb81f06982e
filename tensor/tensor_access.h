// The insides of Storage and Tensor, for the dispatcher, its modes and the runtime. Internal.
#pragma once

#include <cstddef>
#include <memory>

#include "revenant/tensor/backend.h"
#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant {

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
  // For a fake copy of a literal: the same bytes on the CPU.
  Storage literal_bytes;
};

struct Tensor::Body {
  Storage storage;
  TensorMeta meta;
};

struct TensorAccess {
  // A tensor whose layout the caller vouches for.
  static Tensor make(Storage storage, TensorMeta meta);
  // An int64 operand that a shape rule reads, such as reshape's sizes. It has no storage.
  static Tensor list(Shape values);
  static bool is_list(const Tensor& tensor) { return !tensor.body().storage.defined(); }

  static const TensorMeta& meta(const Tensor& tensor) { return tensor.body().meta; }
  // Equal for copies of one handle, and for nothing else that is alive.
  static const void* handle(const Tensor& tensor) { return tensor.body_.get(); }
  static Storage::Body& body(const Storage& storage) { return *storage.body_; }
  // How many tensors and Storage handles hold this storage.
  static long use_count(const Storage& storage) { return storage.body_.use_count(); }
  // The first element of a real tensor, with no check.
  static std::byte* data(const Tensor& tensor);
};

// The backend that serves `device`. Throws, saying what is missing, if none is registered.
std::shared_ptr<Backend> backend_for(Device device);

// The built-in CPU backend. The public target defines it, which joins the core to the kernels.
std::shared_ptr<Backend> default_cpu_backend();

}  // namespace revenant
