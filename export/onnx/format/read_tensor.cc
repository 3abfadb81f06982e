#include "revenant/export/onnx/format/read_tensor.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "revenant/export/onnx/format/fields.h"
#include "revenant/export/onnx/format/file.h"

namespace revenant::onnx {
namespace {

using wire::Message;
using wire::Range;

// A sparse tensor's dense size is not bounded by the size of the file.
constexpr int64_t kMaxSparseBytes = int64_t{1} << 30;

std::optional<std::string> external_entry(const Message& proto, std::string_view key) {
  for (const Message& entry : proto.messages(tensor_proto::kExternalData)) {
    if (entry.string(entry_proto::kKey) == key) return entry.string(entry_proto::kValue);
  }
  return std::nullopt;
}

uint64_t external_number(const Message& proto, std::string_view key, uint64_t otherwise) {
  const std::optional<std::string> digits = external_entry(proto, key);
  if (!digits) return otherwise;
  uint64_t number = 0;
  const char* end = digits->data() + digits->size();
  const auto [stop, error] = std::from_chars(digits->data(), end, number);
  if (error != std::errc() || stop != end) bad_format("its ", key, " is ", quote(*digits));
  return number;
}

uint64_t byte_count(const TensorMeta& meta) { return static_cast<uint64_t>(meta.nbytes().value()); }

void require_amount(const TensorMeta& meta, uint64_t needed, uint64_t held, std::string_view unit) {
  if (held != needed) bad_format(meta, " needs ", needed, " ", unit, ", but it has ", held);
}

std::span<std::byte> bytes_of(const Tensor& tensor) {
  return {static_cast<std::byte*>(tensor.storage().data()),
          static_cast<size_t>(tensor.nbytes().value())};
}

Tensor allocate(const TensorMeta& meta) {
  return {Storage::allocate(static_cast<size_t>(meta.nbytes().value())), meta.dtype, meta.sizes};
}

// Narrow types are held in the low bytes of each integer.
Tensor from_integers(const TensorMeta& meta, const std::vector<int64_t>& values) {
  require_amount(meta, static_cast<uint64_t>(meta.numel().value()), values.size(), "values");
  Tensor tensor = allocate(meta);
  const size_t width = element_size(meta.dtype);
  std::byte* out = bytes_of(tensor).data();
  for (const int64_t& value : values) {
    std::memcpy(out, &value, width);
    out += width;
  }
  return tensor;
}

// The parts of the message that hold the elements as they lie in memory, or nothing if they are
// stored as integers of varying length.
std::optional<std::vector<Range>> element_runs(const TensorMeta& meta, const Message& proto) {
  if (const std::optional<Range> raw = proto.find_bytes(tensor_proto::kRawData)) {
    require_amount(meta, byte_count(meta), raw->size, "bytes");
    return std::vector{*raw};
  }
  if (meta.dtype != kFloat32 && meta.dtype != kFloat64) return std::nullopt;
  const size_t width = element_size(meta.dtype);
  std::vector<Range> runs = proto.runs(
      meta.dtype == kFloat32 ? tensor_proto::kFloatData : tensor_proto::kDoubleData, width);
  uint64_t count = 0;
  for (const Range& run : runs) count += run.size / width;
  require_amount(meta, static_cast<uint64_t>(meta.numel().value()), count, "values");
  return runs;
}

// The elements, from wherever `read` finds them; or none, if the tensor is large and may be fake.
template <typename Read>
Tensor fake_or_read(const TensorMeta& meta, bool may_fake, const Read& read) {
  if (may_fake && byte_count(meta) >= kLargeTensorBytes) {
    return {Storage::fake(meta.nbytes()), meta.dtype, meta.sizes};
  }
  Tensor tensor = allocate(meta);
  read(bytes_of(tensor));
  return tensor;
}

Tensor own_elements(const TensorMeta& meta, const Message& proto, bool may_fake) {
  const std::optional<std::vector<Range>> runs = element_runs(meta, proto);
  if (!runs) {
    return from_integers(meta, proto.integers(meta.dtype == kInt64 ? tensor_proto::kInt64Data
                                                                   : tensor_proto::kInt32Data));
  }
  return fake_or_read(meta, may_fake, [&](std::span<std::byte> out) {
    for (const Range& run : *runs) {
      proto.source().copy(run, out.data());
      out = out.subspan(run.size);
    }
  });
}

// Where each of a sparse tensor's values goes. An index is a position, or a row of coordinates.
Ints sparse_positions(const Tensor& indices, const TensorMeta& dense, int64_t count) {
  const Ints bounds = indices.dim() == 1 ? Ints{dense.numel().value()} : to_ints(dense.sizes);
  if (indices.dtype() != kInt64 || indices.numel().value() != count * std::ssize(bounds)) {
    bad_format("a sparse tensor needs one int64 index for each of its ", count, " values");
  }
  const auto* index = indices.data_ptr<const int64_t>();
  Ints positions(static_cast<size_t>(count));
  for (int64_t& position : positions) {
    for (const int64_t bound : bounds) {
      if (*index < 0 || *index >= bound) bad_format("sparse index ", *index, " is out of range");
      position = position * bound + *index++;
    }
  }
  return positions;
}

}  // namespace

TensorDef TensorReader::read(const Message& proto, bool may_fake) const {
  const std::string name = proto.string(tensor_proto::kName);
  const int64_t type = proto.integer(tensor_proto::kDataType);
  const std::optional<DType> dtype = dtype_from_code(type);
  if (!dtype) return {name, {}, type_name(type)};
  try {
    if (proto.has(tensor_proto::kSegment)) {
      fail(ErrorKind::kUnsupported, "segments are not supported");
    }
    const auto meta = TensorMeta::dense(*dtype, to_shape(proto.integers(tensor_proto::kDims)));
    const bool is_external =
        proto.integer(tensor_proto::kDataLocation) == tensor_proto::kExternalLocation;
    const Tensor result = is_external ? external_elements(meta, proto, may_fake)
                                      : own_elements(meta, proto, may_fake);
    if (*dtype == kBool && !result.is_fake()) {
      for (std::byte& byte : bytes_of(result)) byte = std::byte{byte != std::byte{0}};
    }
    return {name, result, {}};
  } catch (const Error& error) {
    rethrow_in(text("tensor ", quote(name)), error);
  }
}

Tensor TensorReader::external_elements(const TensorMeta& meta, const Message& proto,
                                       bool may_fake) const {
  const std::optional<std::string> location = external_entry(proto, "location");
  if (!location) bad_format("its external data has no location");
  try {
    if (!external_) refuse("cannot be found for a model in memory; load the model by its path");
    const InputFile file = external_->open(*location);
    const uint64_t offset = external_number(proto, "offset", 0);
    const uint64_t length = external_number(proto, "length", byte_count(meta));
    require_amount(meta, byte_count(meta), length, "bytes");
    file.require(offset, length);
    return fake_or_read(meta, may_fake, [&](std::span<std::byte> out) { file.read(offset, out); });
  } catch (const Error& error) {
    rethrow_in(text("external data ", quote(*location)), error);
  }
}

TensorDef TensorReader::read_sparse(const Message& proto) const {
  TensorDef values = read(proto.message(sparse_tensor_proto::kValues), false);
  const Tensor indices = read(proto.message(sparse_tensor_proto::kIndices), false).tensor;
  if (!values.tensor.defined()) return values;
  const auto meta = TensorMeta::dense(values.tensor.dtype(),
                                      to_shape(proto.integers(sparse_tensor_proto::kDims)));
  if (!indices.defined() || meta.nbytes() > kMaxSparseBytes) {
    bad_format("sparse tensor ", quote(values.name), " needs int64 indices, and a dense size of ",
               "at most ", kMaxSparseBytes, " bytes; it is ", meta);
  }
  const Tensor result = allocate(meta);
  const std::span<std::byte> out = bytes_of(result);
  std::ranges::fill(out, std::byte{0});
  const size_t width = element_size(meta.dtype);
  const std::byte* value = bytes_of(values.tensor).data();
  for (const int64_t position : sparse_positions(indices, meta, values.tensor.numel().value())) {
    std::memcpy(&out[static_cast<size_t>(position) * width], value, width);
    value += width;
  }
  return {values.name, result, {}};
}

}  // namespace revenant::onnx
