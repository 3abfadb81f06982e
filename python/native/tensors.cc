#include "revenant/python/native/tensors.h"

#include <dlpack/dlpack.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <memory>

#include "revenant/base/text.h"
#include "revenant/dlpack/dlpack.h"
#include "revenant/python/native/sizes.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::python {
namespace {

using Array = nb::ndarray<nb::ro>;

// Keeps a Python array alive for as long as a tensor is on its memory.
struct Borrowed {
  Array array;
  DLManagedTensorVersioned managed;
};

Tensor borrow(const Array& array) {
  const nb::dlpack::dtype dtype = array.dtype();
  const DLManagedTensorVersioned managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = nullptr,
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Borrowed*>(self->manager_ctx); },
      .flags = 0,
      .dl_tensor = {.data = const_cast<void*>(array.data()),
                    .device = {static_cast<DLDeviceType>(array.device_type()), array.device_id()},
                    .ndim = static_cast<int32_t>(array.ndim()),
                    .dtype = {dtype.code, dtype.bits, dtype.lanes},
                    .shape = const_cast<int64_t*>(array.shape_ptr()),
                    .strides = const_cast<int64_t*>(array.stride_ptr()),
                    .byte_offset = 0}};
  auto* borrowed = new Borrowed{array, managed};
  borrowed->managed.manager_ctx = borrowed;
  return from_dlpack(&borrowed->managed);
}

bool try_borrow(nb::handle object, Array& array) {
  if (object.is_none() || !nb::try_cast(object, array, /*convert=*/false)) return false;
  const size_t item = std::max<size_t>(array.itemsize(), 1);
  return array.dtype().code != kDLComplex && reinterpret_cast<uintptr_t>(array.data()) % item == 0;
}

template <typename... Framework>
nb::object lend(const Tensor& tensor) {
  DLManagedTensorVersioned* managed = to_dlpack(tensor);
  const nb::capsule owner(managed, [](void* pointer) noexcept {
    auto* self = static_cast<DLManagedTensorVersioned*>(pointer);
    self->deleter(self);
  });
  const DLTensor& view = managed->dl_tensor;
  const std::vector<size_t> shape(view.shape, view.shape + view.ndim);
  return nb::ndarray<Framework...>(data_of(tensor), shape.size(), shape.data(), owner, view.strides,
                                   {view.dtype.code, view.dtype.bits, view.dtype.lanes},
                                   view.device.device_type, view.device.device_id)
      .cast();
}

}  // namespace

Tensor tensor_from(nb::handle object, std::string_view name, std::optional<DType> expected,
                   Access access) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  Array array;
  const bool is_borrowed = try_borrow(object, array);
  if (access == Access::kWrite) {
    nb::ndarray<> writable;
    if (!is_borrowed || !nb::try_cast(object, writable, /*convert=*/false))
      refuse(quote(name), ": the program writes to this input, so it must be a writable array");
  }
  if (!is_borrowed) {
    const nb::object converted =
        nb::module_::import_("revenant._arrays")
            .attr("as_array")(object, name, expected ? to_string(*expected) : "");
    if (!try_borrow(converted, array))
      refuse(quote(name), ": expected an array of numbers, but got ",
             nb::inst_name(object).c_str());
  }
  try {
    return borrow(array);
  } catch (const Error& error) {
    rethrow_in(quote(name), error);
  }
}

NamedTensors named_tensors_from(nb::handle pairs) {
  NamedTensors tensors;
  for (const nb::handle pair : pairs) {
    std::string name;
    if (!nb::try_cast(pair[0], name))
      refuse("expected a name, but got ", nb::repr(nb::object(pair[0])).c_str());
    tensors.emplace_back(name, tensor_from(pair[1], name));
  }
  return tensors;
}

nb::object to_numpy(const Tensor& tensor) {
  const RealMode real;
  const Tensor host = tensor.to(kCpu);
  return lend<nb::numpy>(host.dtype() == kBFloat16 ? host.to(kFloat32) : host);
}

nb::dict to_numpy(const NamedTensors& tensors) {
  nb::dict arrays;
  for (const auto& [name, tensor] : tensors) arrays[nb::cast(name)] = to_numpy(tensor);
  return arrays;
}

DType dtype_from(nb::handle name) {
  const auto word = nb::cast<std::string>(name);
  const std::optional<DType> dtype = parse_dtype(word);
  if (!dtype) fail(ErrorKind::kUnsupported, "Revenant has no dtype ", quote(word));
  return *dtype;
}

void bind_tensors(nb::module_& module) {
  nb::class_<Tensor>(module, "Tensor")
      .def_prop_ro("dtype", [](const Tensor& self) { return to_string(self.dtype()); })
      .def_prop_ro("shape", [](const Tensor& self) { return to_python(self.sizes()); })
      .def_prop_ro("is_fake", &Tensor::is_fake)
      .def("is_alias_of", &Tensor::is_alias_of)
      .def("is_contiguous", &Tensor::is_contiguous)
      .def("numpy", [](const Tensor& self) { return to_numpy(self); })
      .def("lend", [](const Tensor& self) { return lend<nb::array_api>(self); });
  module.def("copy_of", [](nb::handle array) {
    const RealMode real;
    return tensor_from(array, "array").clone();
  });
  module.def("fake", [](nb::handle dtype, nb::handle sizes) {
    TensorMeta meta = TensorMeta::dense(dtype_from(dtype), shape_from(sizes));
    Storage storage = Storage::fake(meta.nbytes());
    return tensor_on(std::move(storage), std::move(meta));
  });
}

}  // namespace revenant::python
