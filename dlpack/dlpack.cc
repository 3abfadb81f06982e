#include "revenant/dlpack/dlpack.h"

#include <dlpack/dlpack.h>

#include <memory>

#include "revenant/base/text.h"
#include "revenant/tensor/attributes.h"
#include "revenant/tensor/tensor_access.h"

namespace revenant {
namespace {

DLDataTypeCode type_code(const internal::DTypeInfo& info) {
  switch (info.category) {
    case internal::DTypeCategory::kBoolean:
      return kDLBool;
    case internal::DTypeCategory::kInteger:
      return info.is_signed ? kDLInt : kDLUInt;
    case internal::DTypeCategory::kFloating:
      break;
  }
  return info.dtype == kBFloat16 ? kDLBfloat : kDLFloat;
}

DLDataType describe(DType dtype) {
  const internal::DTypeInfo& info = internal::info_of(dtype);
  return {static_cast<uint8_t>(type_code(info)), static_cast<uint8_t>(8 * info.size), 1};
}

DType dtype_from(DLDataType type) {
  for (const internal::DTypeInfo& info : internal::kDTypes) {
    const DLDataType known = describe(info.dtype);
    if (known.code == type.code && known.bits == type.bits && known.lanes == type.lanes)
      return info.dtype;
  }
  fail(ErrorKind::kUnsupported, "from_dlpack: expected one of ", enum_names(DType{}),
       ", but got type code ", type.code, " with ", type.bits, " bits and ", type.lanes, " lanes");
}

Device device_from(DLDevice device) {
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost) return kCpu;
  if (device.device_type == kDLCUDA) return {DeviceType::kCuda, device.device_id};
  fail(ErrorKind::kUnsupported, "from_dlpack: expected CPU or CUDA memory, but got device type ",
       static_cast<int>(device.device_type));
}

struct Exported {
  Storage storage;
  Ints sizes;
  Ints strides;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): to_dlpack sets the device.
  DLManagedTensorVersioned managed = {};
};

// Gives an import back to its library. It is the deleter of the storage's owner, so every view of
// the import can find `is_read_only` there.
struct Release {
  template <typename Managed>
  void operator()(Managed* managed) const {
    if (managed->deleter != nullptr) managed->deleter(managed);
  }

  bool is_read_only = false;
};

template <typename Managed>
std::shared_ptr<Managed> own(Managed* managed) {
  if (managed == nullptr) refuse("from_dlpack: expected a tensor, but got null");
  return {managed, Release{}};
}

bool is_read_only(const Storage& storage) {
  const auto* release = std::get_deleter<Release>(TensorAccess::body(storage).owner);
  return release != nullptr && release->is_read_only;
}

Tensor view_of(const DLTensor& given, std::shared_ptr<void> owner) {
  const auto rank = static_cast<size_t>(given.ndim);
  if (rank > kMaxRank || (rank > 0 && given.shape == nullptr))
    refuse("from_dlpack: expected the sizes of 0 to ", kMaxRank, " axes, but got ", given.ndim);
  TensorMeta meta = TensorMeta::dense(dtype_from(given.dtype), to_shape({given.shape, rank}));
  if (given.strides != nullptr) meta.strides = to_shape({given.strides, rank});
  // With negative strides the storage starts before the first element.
  const ByteRange range = byte_range(meta);
  std::byte* first = given.data == nullptr ? nullptr
                                           : static_cast<std::byte*>(given.data) +
                                                 given.byte_offset + range.begin.value();
  Storage storage = Storage::wrap(first, static_cast<size_t>((range.end - range.begin).value()),
                                  device_from(given.device), std::move(owner));
  return {std::move(storage), meta.dtype, meta.sizes, meta.strides,
          -range.begin / element_size(meta.dtype)};
}

}  // namespace

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor) {
  void* data = tensor.data_ptr();
  const Device device = tensor.device();
  if (device != kCpu && device.type != DeviceType::kCuda)
    fail(ErrorKind::kUnsupported, "to_dlpack: expected a CPU or CUDA tensor, but got one on ",
         device);
  auto* exported =
      new Exported{tensor.storage(), to_ints(tensor.sizes()), to_ints(tensor.strides())};
  exported->managed = {
      .version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION},
      .manager_ctx = exported,
      .deleter =
          [](DLManagedTensorVersioned* self) { delete static_cast<Exported*>(self->manager_ctx); },
      .flags = is_read_only(tensor.storage()) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0,
      .dl_tensor = {.data = data,
                    .device = {device == kCpu ? kDLCPU : kDLCUDA, device.index},
                    .ndim = static_cast<int32_t>(tensor.dim()),
                    .dtype = describe(tensor.dtype()),
                    .shape = exported->sizes.data(),
                    .strides = exported->strides.data(),
                    .byte_offset = 0}};
  return &exported->managed;
}

Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  const auto owner = own(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    fail(ErrorKind::kUnsupported, "from_dlpack: expected DLPack version ", DLPACK_MAJOR_VERSION,
         ", but got ", managed->version.major);
  }
  std::get_deleter<Release>(owner)->is_read_only =
      (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return view_of(managed->dl_tensor, owner);
}

Tensor from_dlpack(DLManagedTensor* managed) {
  const auto owner = own(managed);
  return view_of(managed->dl_tensor, owner);
}

}  // namespace revenant
