#include <google/protobuf/arena.h>
#include <google/protobuf/io/coded_stream.h>
#include <onnx/onnx_pb.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "revenant/export/onnx/format/external_data.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/export/onnx/format/outline.h"

namespace revenant::onnx {
namespace {

namespace pb = ::ONNX_NAMESPACE;

// A sparse tensor's dense size is not bounded by the size of the file.
constexpr int64_t kMaxSparseBytes = int64_t{1} << 30;

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

// Of several imports of one domain, the highest binds.
template <typename Opsets>
std::optional<int64_t> own_opset(const Opsets& opsets) {
  std::optional<int64_t> highest;
  for (const pb::OperatorSetIdProto& opset : opsets) {
    if (domain_of(opset.domain()).empty() && highest < opset.version()) highest = opset.version();
  }
  return highest;
}

const std::string* external_entry(const pb::TensorProto& proto, std::string_view key) {
  for (const pb::StringStringEntryProto& entry : proto.external_data()) {
    if (entry.key() == key) return &entry.value();
  }
  return nullptr;
}

uint64_t external_number(const pb::TensorProto& proto, std::string_view key, uint64_t otherwise) {
  const std::string* digits = external_entry(proto, key);
  if (digits == nullptr) return otherwise;
  uint64_t number = 0;
  const char* end = digits->data() + digits->size();
  const auto [stop, error] = std::from_chars(digits->data(), end, number);
  if (error != std::errc() || stop != end) bad_format("its ", key, " is ", quote(*digits));
  return number;
}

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

// Narrow types are held in the low bytes of a wider field.
template <typename Field>
Tensor from_field(const TensorMeta& meta, const Field& field) {
  require_amount(meta, static_cast<uint64_t>(meta.numel().value()),
                 static_cast<uint64_t>(field.size()), "values");
  Tensor tensor = allocate(meta);
  const size_t width = element_size(meta.dtype);
  std::byte* out = bytes_of(tensor).data();
  for (const auto& value : field) {
    std::memcpy(out, &value, std::min(width, sizeof(value)));
    out += width;
  }
  return tensor;
}

Tensor from_message(const TensorMeta& meta, const pb::TensorProto& proto) {
  if (proto.has_raw_data()) {
    require_amount(meta, static_cast<uint64_t>(meta.nbytes().value()), proto.raw_data().size(),
                   "bytes");
    Tensor tensor = allocate(meta);
    std::ranges::copy(std::as_bytes(std::span(proto.raw_data())), bytes_of(tensor).begin());
    return tensor;
  }
  if (meta.dtype == kFloat32) return from_field(meta, proto.float_data());
  if (meta.dtype == kFloat64) return from_field(meta, proto.double_data());
  if (meta.dtype == kInt64) return from_field(meta, proto.int64_data());
  return from_field(meta, proto.int32_data());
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

ValueDef read_value(const pb::ValueInfoProto& proto) {
  ValueDef value{.name = proto.name()};
  const pb::TypeProto& type = proto.type();
  if (type.has_sequence_type()) value.unsupported_type = "sequence";
  if (type.has_map_type()) value.unsupported_type = "map";
  if (type.has_optional_type()) value.unsupported_type = "optional";
  if (type.has_sparse_tensor_type()) value.unsupported_type = "sparse tensor";
  const pb::TypeProto::Tensor& tensor = type.tensor_type();
  if (tensor.elem_type() != pb::TensorProto::UNDEFINED) {
    value.dtype = dtype_from_code(tensor.elem_type());
    if (!value.dtype) value.unsupported_type = type_name(tensor.elem_type());
  }
  if (tensor.has_shape()) {
    value.dims.emplace();
    for (const pb::TensorShapeProto::Dimension& dim : tensor.shape().dim()) {
      value.dims->push_back({dim.has_dim_value() ? dim.dim_value() : -1, dim.dim_param()});
    }
  }
  return value;
}

class Reader {
 public:
  Reader(const InputFile& file, const std::optional<std::filesystem::path>& path, bool fake_weights)
      : file_(file), external_(path), fake_weights_(fake_weights) {}

  ModelDef model(const pb::ModelProto& proto) const {
    if (!proto.has_graph()) bad_format("is not an ONNX model: it has no graph");
    ModelDef model;
    model.ir_version = proto.ir_version();
    model.opset = own_opset(proto.opset_import());
    model.graph = graph(proto.graph());
    for (const auto& item : proto.functions()) model.functions.push_back(function(item));
    for (const auto& entry : proto.metadata_props()) model.metadata[entry.key()] = entry.value();
    return model;
  }

 private:
  GraphDef graph(const pb::GraphProto& proto) const {
    GraphDef graph;
    graph.name = proto.name();
    graph.nodes.reserve(static_cast<size_t>(proto.node_size()));
    for (const auto& item : proto.node()) graph.nodes.push_back(node(item));
    for (const auto& item : proto.input()) graph.inputs.push_back(read_value(item));
    for (const auto& item : proto.output()) graph.outputs.push_back(read_value(item));
    for (const auto& item : proto.initializer()) {
      graph.initializers.push_back(tensor(item, fake_weights_));
    }
    for (const auto& item : proto.sparse_initializer()) graph.initializers.push_back(dense(item));
    return graph;
  }

  FunctionDef function(const pb::FunctionProto& proto) const {
    FunctionDef function;
    function.domain = domain_of(proto.domain());
    function.overload = proto.overload();
    function.body.name = proto.name();
    function.opset = own_opset(proto.opset_import());
    function.attribute_names.assign(proto.attribute().begin(), proto.attribute().end());
    for (const auto& item : proto.attribute_proto()) function.defaults.push_back(attribute(item));
    for (const auto& item : proto.node()) function.body.nodes.push_back(node(item));
    for (const auto& name : proto.input()) function.body.inputs.push_back({name});
    for (const auto& name : proto.output()) function.body.outputs.push_back({name});
    return function;
  }

  NodeDef node(const pb::NodeProto& proto) const {
    NodeDef node{.op_type = proto.op_type(),
                 .inputs = {proto.input().begin(), proto.input().end()},
                 .outputs = {proto.output().begin(), proto.output().end()},
                 .name = proto.name(),
                 .domain = domain_of(proto.domain()),
                 .overload = proto.overload()};
    for (const auto& item : proto.attribute()) node.attributes.push_back(attribute(item));
    return node;
  }

  AttributeDef attribute(const pb::AttributeProto& proto) const {
    const std::string& name = proto.name();
    if (!proto.ref_attr_name().empty()) return {name, AttributeReference{proto.ref_attr_name()}};
    switch (proto.type()) {
      case pb::AttributeProto::INT:
        return {name, proto.i()};
      case pb::AttributeProto::FLOAT:
        return {name, double{proto.f()}};
      case pb::AttributeProto::STRING:
        return {name, proto.s()};
      case pb::AttributeProto::INTS:
        return {name, Ints(proto.ints().begin(), proto.ints().end())};
      case pb::AttributeProto::FLOATS:
        return {name, std::vector<double>(proto.floats().begin(), proto.floats().end())};
      case pb::AttributeProto::STRINGS:
        return {name, Names(proto.strings().begin(), proto.strings().end())};
      case pb::AttributeProto::TENSOR:
        return {name, tensor(proto.t(), fake_weights_)};
      case pb::AttributeProto::SPARSE_TENSOR:
        return {name, dense(proto.sparse_tensor())};
      case pb::AttributeProto::GRAPH:
        return {name, std::make_shared<GraphDef>(graph(proto.g()))};
      default:
        return {name, OtherAttribute{}};
    }
  }

  TensorDef tensor(const pb::TensorProto& proto, bool may_fake) const {
    const std::optional<DType> dtype = dtype_from_code(proto.data_type());
    if (!dtype) return {proto.name(), {}, type_name(proto.data_type())};
    try {
      if (proto.has_segment()) fail(ErrorKind::kUnsupported, "segments are not supported");
      const auto meta = TensorMeta::dense(*dtype, Shape(proto.dims().begin(), proto.dims().end()));
      const Tensor result = elements(meta, proto, may_fake);
      if (*dtype == kBool && !result.is_fake()) {
        for (std::byte& byte : bytes_of(result)) byte = std::byte{byte != std::byte{0}};
      }
      return {proto.name(), result, {}};
    } catch (const Error& error) {
      rethrow_in(text("tensor ", quote(proto.name())), error);
    }
  }

  Tensor elements(const TensorMeta& meta, const pb::TensorProto& proto, bool may_fake) const {
    if (proto.data_location() != pb::TensorProto::EXTERNAL) {
      if (external_entry(proto, kOwnOffsetKey) == nullptr) return from_message(meta, proto);
      return from_file(meta, proto, file_, kOwnOffsetKey, may_fake);
    }
    const std::string* location = external_entry(proto, "location");
    if (location == nullptr) bad_format("its external data has no location");
    try {
      if (!external_) refuse("cannot be found for a model in memory; load the model by its path");
      return from_file(meta, proto, external_->open(*location), "offset", may_fake);
    } catch (const Error& error) {
      rethrow_in(text("external data ", quote(*location)), error);
    }
  }

  static Tensor from_file(const TensorMeta& meta, const pb::TensorProto& proto,
                          const InputFile& file, std::string_view offset_key, bool may_fake) {
    const auto nbytes = static_cast<uint64_t>(meta.nbytes().value());
    const uint64_t offset = external_number(proto, offset_key, 0);
    require_amount(meta, nbytes, external_number(proto, "length", nbytes), "bytes");
    file.require(offset, nbytes);
    if (may_fake && nbytes >= kLargeTensorBytes) {
      return {Storage::fake(meta.nbytes()), meta.dtype, meta.sizes};
    }
    Tensor tensor = allocate(meta);
    file.read(offset, bytes_of(tensor));
    return tensor;
  }

  TensorDef dense(const pb::SparseTensorProto& proto) const {
    TensorDef values = tensor(proto.values(), false);
    const Tensor indices = tensor(proto.indices(), false).tensor;
    if (!values.tensor.defined()) return values;
    const auto meta =
        TensorMeta::dense(values.tensor.dtype(), Shape(proto.dims().begin(), proto.dims().end()));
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

  const InputFile& file_;
  mutable std::optional<ExternalData> external_;
  bool fake_weights_;
};

void parse(const InputFile& file, pb::ModelProto& proto) {
  if (file.size() == 0) bad_format("is empty");
  const std::string outline = outline_of(file);
  if (outline.size() > INT32_MAX) refuse_unparsable();
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(outline.data()),
                                                static_cast<int>(outline.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  if (!proto.ParseFromCodedStream(&stream)) refuse_unparsable();
}

}  // namespace

ModelDef read_model(const InputFile& file, const std::optional<std::filesystem::path>& path,
                    bool fake_weights) {
  google::protobuf::Arena arena;
  auto* proto = google::protobuf::Arena::Create<pb::ModelProto>(&arena);
  parse(file, *proto);
  return Reader(file, path, fake_weights).model(*proto);
}

}  // namespace revenant::onnx
