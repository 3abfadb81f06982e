#include "revenant/weights/tensor_index.h"

#include <algorithm>
#include <bit>

#include "revenant/tensor/accessors.h"
#include "revenant/weights/limits.h"

namespace revenant {
namespace {

static_assert(std::endian::native == std::endian::little, "files are read as little-endian");

constexpr int64_t kWidestElement = 8;
// Leaves room to multiply by an element's size.
constexpr int64_t kMostElements = int64_t{1} << 59;

int64_t multiply_add(int64_t a, int64_t b, int64_t c, const Ints& sizes) {
  int64_t result = 0;
  if (__builtin_mul_overflow(a, b, &result) || __builtin_add_overflow(result, c, &result) ||
      result > kMostElements) {
    bad_format("the shape ", sizes, " is too large: its number of bytes overflows");
  }
  return result;
}

// The part of one storage that some tensors need.
struct Extent {
  int64_t begin = INT64_MAX;
  int64_t end = 0;
  bool only_bools = true;
  Storage bytes;
};

Storage read_extent(const Extent& extent, const ReadBytes& read) {
  const auto size = static_cast<size_t>(extent.end - extent.begin);
  Storage storage = Storage::allocate(size);
  const std::span bytes(static_cast<std::byte*>(storage.data()), size);
  read(static_cast<uint64_t>(extent.begin), bytes);
  if (extent.only_bools) {
    for (std::byte& value : bytes) value = std::byte{value != std::byte{0}};
  }
  return storage;
}

}  // namespace

ReadBytes byte_swapped(ReadBytes read, size_t element_bytes) {
  return [read = std::move(read), element_bytes](uint64_t offset, std::span<std::byte> out) {
    read(offset, out);
    for (size_t at = 0; at + element_bytes <= out.size(); at += element_bytes) {
      std::ranges::reverse(out.subspan(at, element_bytes));
    }
  };
}

TensorMeta checked_layout(DType dtype, const Ints& sizes, const Ints& strides, int64_t offset) {
  kRankLimit.check(sizes.size());
  int64_t elements = 1;
  for (const int64_t size : sizes) {
    if (size < 0) bad_format("the shape ", sizes, " has a negative size");
    elements = multiply_add(elements, std::max<int64_t>(size, 1), 0, sizes);
  }
  TensorMeta layout = TensorMeta::dense(dtype, to_shape(sizes));
  if (std::ranges::count(sizes, 0) > 0) return layout;
  if (offset < 0 ||
      std::ranges::any_of(
          strides, [](int64_t stride) { return stride < 0; }) ||
      (!strides.empty() && strides.size() != sizes.size())) {
    bad_format("the strides ", strides, " and offset ", offset, " do not suit the shape ", sizes);
  }
  int64_t last = multiply_add(offset, 1, 0, sizes);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    last = multiply_add(sizes[axis] - 1, strides[axis], last, sizes);
    // The stride of an axis of size 1 means nothing, and may be any number.
    if (sizes[axis] > 1) layout.strides[axis] = strides[axis];
  }
  layout.offset = offset;
  return layout;
}

uint64_t bytes_needed(const TensorMeta& layout) {
  return layout.numel() == 0 ? 0 : static_cast<uint64_t>(byte_range(layout).end.value());
}

std::string lacking_dtype(std::string_view dtype) {
  return text("has the dtype ", printable(dtype),
              ", which Revenant does not store. Convert it to float32 or int64 before saving.");
}

Storage TensorIndex::add_storage(uint64_t nbytes, ReadBytes read) {
  Storage storage = Storage::fake(nbytes);
  readers_.emplace(storage.id(), std::move(read));
  return storage;
}

void TensorIndex::claim(const std::string& name) {
  kNameLimit.check(name.size());
  kAllNamesLimit.check(name_bytes_ += name.size());
  if (!names_.insert(name).second) bad_format("two tensors are named ", quote(name));
  kTensorLimit.check(names_.size());
}

void TensorIndex::add_tensor(const std::string& name, const Storage& storage,
                             const TensorMeta& layout) {
  claim(name);
  if (bytes_needed(layout) > static_cast<uint64_t>(storage.nbytes().value())) {
    bad_format(quote(name), " is ", layout, " and needs ", bytes_needed(layout),
               " bytes, but its data has only ", storage.nbytes());
  }
  tensors_.emplace_back(name, tensor_on(storage, layout));
}

void TensorIndex::add_unusable(const std::string& name, std::string reason) {
  claim(name);
  unusable_.emplace_back(name, std::move(reason));
}

void TensorIndex::merge(const TensorIndex& other,
                        const std::function<bool(const std::string&)>& wanted) {
  for (const auto& [name, tensor] : other.tensors_) {
    if (wanted(name)) add_tensor(name, tensor.storage(), meta_of(tensor));
  }
  for (const auto& [name, reason] : other.unusable_) {
    if (wanted(name)) add_unusable(name, reason);
  }
  readers_.insert(other.readers_.begin(), other.readers_.end());
  metadata.insert(other.metadata.begin(), other.metadata.end());
}

void TensorIndex::check_expansion(uint64_t file_bytes) const {
  const Limit limit = expansion_limit(file_bytes);
  uint64_t total = 0;
  for (const auto& [name, tensor] : tensors_) {
    total += static_cast<uint64_t>(tensor.nbytes().value());
    try {
      limit.check(total);
    } catch (const Error& error) {
      rethrow_in(quote(name), error);
    }
  }
}

NamedTensors TensorIndex::read(const NamedTensors& fakes) const {
  std::unordered_map<uint64_t, Extent> extents;
  for (const auto& [name, fake] : fakes) {
    if (!readers_.contains(fake.storage().id())) refuse(quote(name), " is not from this file");
    if (fake.numel() == 0) continue;
    const ByteRange range = byte_range(meta_of(fake));
    Extent& extent = extents[fake.storage().id()];
    extent.begin = std::min(extent.begin, range.begin.value() / kWidestElement * kWidestElement);
    extent.end = std::max(extent.end, range.end.value());
    extent.only_bools &= fake.dtype() == kBool;
  }
  NamedTensors tensors;
  tensors.reserve(fakes.size());
  for (const auto& [name, fake] : fakes) {
    if (fake.numel() == 0) {
      tensors.emplace_back(name, Tensor(Storage::allocate(0), fake.dtype(), fake.sizes()));
      continue;
    }
    Extent& extent = extents.at(fake.storage().id());
    if (!extent.bytes.defined())
      extent.bytes = read_extent(extent, readers_.at(fake.storage().id()));
    TensorMeta layout = meta_of(fake);
    layout.offset -= extent.begin / static_cast<int64_t>(element_size(layout.dtype));
    tensors.emplace_back(name, tensor_on(extent.bytes, std::move(layout)));
  }
  return tensors;
}

}  // namespace revenant
