#pragma once

#include <concepts>
#include <iosfwd>
#include <memory>
#include <source_location>
#include <string>
#include <utility>
#include <vector>

#include "revenant/tensor/device.h"
#include "revenant/tensor/dim.h"
#include "revenant/tensor/dtype.h"
#include "revenant/tensor/error.h"
#include "revenant/tensor/storage.h"

namespace revenant {

class TensorOrScalar;

// A strided view of a storage. A cheap handle: copies are the same tensor.
class Tensor {
 public:
  // An undefined tensor, which stands for an optional argument that is left out.
  Tensor() = default;
  // A view of `storage`; row-major unless strides are given. Throws if it reaches outside.
  Tensor(Storage storage, DType dtype, Shape sizes, Shape strides = {}, Dim offset = 0);
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;
  // Rebinds this handle. `select(x, 0, 1) = y` would write nothing, so it is an error: use copy_.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  // All other methods throw for a tensor that is not defined.
  bool defined() const { return body_ != nullptr; }
  DType dtype() const;
  Device device() const;
  const Storage& storage() const;
  // Whether it has metadata and no bytes.
  bool is_fake() const;

  // The number of axes.
  int64_t dim() const;
  // Valid while this tensor lives, like strides() and storage().
  const Shape& sizes() const;
  // A negative axis counts from the end.
  Dim size(int64_t axis) const;
  // Strides and offset count elements.
  const Shape& strides() const;
  const Dim& storage_offset() const;
  // The elements of this view, and their bytes.
  Dim numel() const;
  Dim nbytes() const;
  // Whether it is row-major with no gaps.
  bool is_contiguous() const;

  // Whether both are on one storage. Reads no pointer, so it works on fake tensors.
  bool is_alias_of(const Tensor& other) const;
  // Whether both are on one storage and their byte ranges meet.
  bool overlaps(const Tensor& other) const;
  // Whether both have the same storage, offset, sizes, strides and dtype.
  bool is_same(const Tensor& other) const;

  // The first element. Like every way to read a value, it throws for a fake tensor.
  void* data_ptr(const std::source_location& caller = std::source_location::current()) const;
  // The same, after checking that the elements are T.
  template <typename T>
  T* data_ptr(const std::source_location& caller = std::source_location::current()) const {
    return static_cast<T*>(typed_data_ptr(dtype_of<std::remove_const_t<T>>(), caller));
  }
  // The only element, converted to T.
  template <typename T>
  T item(const std::source_location& caller = std::source_location::current()) const {
    return *static_cast<const T*>(host_values("item", dtype_of<T>(), true, caller).data_ptr());
  }
  // The elements in row-major order, converted to T.
  template <typename T>
  std::vector<T> to_vector(
      const std::source_location& caller = std::source_location::current()) const {
    const Tensor values = host_values("to_vector", dtype_of<T>(), false, caller);
    const T* first = static_cast<const T*>(values.data_ptr());
    return std::vector<T>(first, first + values.numel().value());
  }

  // A row-major copy on storage of its own.
  Tensor clone() const;
  // These give this same tensor when it already is what is asked for, and a copy otherwise.
  Tensor contiguous() const;
  Tensor to(DType dtype) const;
  Tensor to(Device device) const;

  // In-place updates, seen through every view. The argument is broadcast and converted.
  Tensor copy_(const Tensor& source) const;
  Tensor fill_(const TensorOrScalar& value) const;
  Tensor zero_() const;
  Tensor add_(const TensorOrScalar& other) const;
  Tensor sub_(const TensorOrScalar& other) const;
  Tensor mul_(const TensorOrScalar& other) const;
  Tensor div_(const TensorOrScalar& other) const;

  // Points this tensor, and every copy of the handle, at `other`'s storage and layout.
  void set_data(const Tensor& other) const;

 private:
  friend struct TensorAccess;
  struct Body;

  const Body& body() const;
  void* typed_data_ptr(DType dtype, const std::source_location& caller) const;
  Tensor host_values(const char* attempt, DType dtype, bool single,
                     const std::source_location& caller) const;

  std::shared_ptr<Body> body_;
};

// An argument that may be a tensor, a number or a size. A number adopts the other operand's dtype.
class TensorOrScalar {
 public:
  TensorOrScalar(Tensor tensor) : tensor_(std::move(tensor)), is_tensor_(true) {}
  TensorOrScalar(Dim size) : integer_(std::move(size)), dtype_(kInt64) {}
  template <std::integral T>
  TensorOrScalar(T number) : integer_(number), dtype_(std::same_as<T, bool> ? kBool : kInt64) {}
  template <std::floating_point T>
  TensorOrScalar(T number) : real_(number) {}

 private:
  friend struct TensorAccess;

  Tensor tensor_;
  Dim integer_;
  double real_ = 0;
  DType dtype_ = kFloat32;
  bool is_tensor_ = false;
};

// Tensors by position.
using Tensors = std::vector<Tensor>;

// Tensors by name, in a meaningful order: what a state_dict or a tensor file holds.
using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

// The tensor called `name`. Throws, with near matches, if there is none.
Tensor at(const NamedTensors& tensors, std::string_view name);

// The values, shortened when there are many, then the dtype and shape. Works on fake tensors.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

}  // namespace revenant
