// Python's values as the arguments of tensor functions, which only the capture calls.
#pragma once

#include <nanobind/stl/string.h>

#include <optional>
#include <vector>

#include "revenant/python/native/sizes.h"
#include "revenant/python/native/tensors.h"

namespace revenant::python {

template <typename T>
struct Argument {
  static T from(nb::handle object) { return nb::cast<T>(object); }
};

template <>
struct Argument<Dim> {
  static Dim from(nb::handle object) { return dim_from(object); }
};

template <>
struct Argument<int64_t> {
  static int64_t from(nb::handle object) { return dim_from(object).value(); }
};

template <>
struct Argument<DType> {
  static DType from(nb::handle object) { return dtype_from(object); }
};

template <>
struct Argument<Tensor> {
  static Tensor from(nb::handle object) {
    return object.is_none() ? Tensor() : nb::cast<Tensor>(object);
  }
};

template <>
struct Argument<TensorOrScalar> {
  static TensorOrScalar from(nb::handle object) {
    if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
    if (nb::isinstance<nb::bool_>(object)) return nb::cast<bool>(object);
    if (nb::isinstance<nb::float_>(object)) return nb::cast<double>(object);
    return dim_from(object);
  }
};

template <typename T>
struct Argument<std::optional<T>> {
  static std::optional<T> from(nb::handle object) {
    return object.is_none() ? std::nullopt : std::optional(Argument<T>::from(object));
  }
};

template <typename T>
struct Argument<std::vector<T>> {
  static std::vector<T> from(nb::handle sequence) {
    std::vector<T> items;
    for (const nb::handle item : sequence) items.push_back(Argument<T>::from(item));
    return items;
  }
};

inline nb::list to_python(const Tensors& tensors) {
  nb::list list;
  for (const Tensor& tensor : tensors) list.append(tensor);
  return list;
}

}  // namespace revenant::python
