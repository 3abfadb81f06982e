// Fields are written in the order of their numbers, which gives the bytes that protobuf would.
#include "revenant/export/onnx/format/fields.h"
#include "revenant/export/onnx/format/file.h"

namespace revenant::onnx {
namespace {

using wire::Encoder;

// ONNX asks for page-aligned external data, so that it can be mapped.
constexpr uint64_t kExternalAlignment = 4096;

int64_t weight_bytes(const GraphDef& graph) {
  int64_t total = 0;
  for (const TensorDef& weight : graph.initializers) total += weight.tensor.nbytes().value();
  return total;
}

Encoder encode_entry(std::string_view key, std::string_view value) {
  return Encoder().string(entry_proto::kKey, key).string(entry_proto::kValue, value);
}

Encoder encode_shape(const std::vector<DimDef>& dims) {
  Encoder shape;
  for (const DimDef& dim : dims) {
    Encoder proto;
    if (!dim.name.empty()) {
      proto.string(dimension_proto::kDimParam, dim.name);
    } else if (dim.size >= 0) {
      proto.integer(dimension_proto::kDimValue, dim.size);
    }
    shape.message(shape_proto::kDim, proto);
  }
  return shape;
}

Encoder encode_value(const ValueDef& value) {
  Encoder proto;
  proto.string(value_info_proto::kName, value.name);
  if (!value.dtype) return proto;
  Encoder tensor;
  tensor.integer(tensor_type_proto::kElemType, code_of(*value.dtype));
  if (value.dims) tensor.message(tensor_type_proto::kShape, encode_shape(*value.dims));
  proto.message(value_info_proto::kType, Encoder().message(type_proto::kTensorType, tensor));
  return proto;
}

// The messages that it makes borrow from it, so it must outlive them.
class Writer {
 public:
  // Large tensors go to `external`, if there is one, which the model calls `location`.
  Writer(AtomicFile* external, std::string location)
      : external_(external), location_(std::move(location)) {}

  Encoder graph(const GraphDef& def) {
    Encoder proto;
    for (const NodeDef& item : def.nodes) proto.message(graph_proto::kNode, node(item));
    proto.string(graph_proto::kName, def.name);
    for (const TensorDef& item : def.initializers) {
      proto.message(graph_proto::kInitializer, tensor(item));
    }
    for (const ValueDef& item : def.inputs) proto.message(graph_proto::kInput, encode_value(item));
    for (const ValueDef& item : def.outputs) {
      proto.message(graph_proto::kOutput, encode_value(item));
    }
    return proto;
  }

 private:
  Encoder node(const NodeDef& def) {
    Encoder proto;
    for (const std::string& name : def.inputs) proto.string(node_proto::kInput, name);
    for (const std::string& name : def.outputs) proto.string(node_proto::kOutput, name);
    if (!def.name.empty()) proto.string(node_proto::kName, def.name);
    proto.string(node_proto::kOpType, def.op_type);
    for (const AttributeDef& item : def.attributes) {
      Encoder attribute;
      attribute.string(attribute_proto::kName, item.name);
      const int64_t type = add_attribute_value(item, attribute);
      proto.message(node_proto::kAttribute, attribute.integer(attribute_proto::kType, type));
    }
    return proto;
  }

  // Gives the value's attribute_type.
  int64_t add_attribute_value(const AttributeDef& def, Encoder& proto) {
    if (const auto* integer = std::get_if<int64_t>(&def.value)) {
      proto.integer(attribute_proto::kInt, *integer);
      return attribute_type::kInt;
    }
    if (const auto* real = std::get_if<double>(&def.value)) {
      proto.real(attribute_proto::kFloat, static_cast<float>(*real));
      return attribute_type::kFloat;
    }
    if (const auto* word = std::get_if<std::string>(&def.value)) {
      proto.string(attribute_proto::kString, *word);
      return attribute_type::kString;
    }
    if (const auto* integers = std::get_if<Ints>(&def.value)) {
      for (const int64_t item : *integers) proto.integer(attribute_proto::kInts, item);
      return attribute_type::kInts;
    }
    if (const auto* reals = std::get_if<std::vector<double>>(&def.value)) {
      for (const double x : *reals) proto.real(attribute_proto::kFloats, static_cast<float>(x));
      return attribute_type::kFloats;
    }
    if (const auto* words = std::get_if<Names>(&def.value)) {
      for (const std::string& item : *words) proto.string(attribute_proto::kStrings, item);
      return attribute_type::kStrings;
    }
    if (const auto* value = std::get_if<TensorDef>(&def.value)) {
      proto.message(attribute_proto::kTensor, tensor(*value));
      return attribute_type::kTensor;
    }
    proto.message(attribute_proto::kGraph, graph(*std::get<std::shared_ptr<GraphDef>>(def.value)));
    return attribute_type::kGraph;
  }

  Encoder tensor(const TensorDef& def) {
    const Tensor values = def.tensor.to(kCpu).contiguous();
    Encoder proto;
    for (const Dim& size : values.sizes()) proto.integer(tensor_proto::kDims, size.value());
    proto.integer(tensor_proto::kDataType, code_of(values.dtype()));
    proto.string(tensor_proto::kName, def.name);
    const auto nbytes = static_cast<size_t>(values.nbytes().value());
    const std::string_view bytes(nbytes == 0 ? "" : static_cast<const char*>(values.data_ptr()),
                                 nbytes);
    if (nbytes < kLargeTensorBytes) {
      proto.string(tensor_proto::kRawData, bytes);
    } else if (external_ == nullptr) {
      borrowed_.push_back(values);
      proto.borrowed_bytes(tensor_proto::kRawData, bytes);
    } else {
      put_outside(bytes, proto);
    }
    return proto;
  }

  void put_outside(std::string_view bytes, Encoder& proto) {
    external_->write(std::string(-external_->size() % kExternalAlignment, '\0'));
    proto.message(tensor_proto::kExternalData, encode_entry("location", location_))
        .message(tensor_proto::kExternalData, encode_entry("offset", text(external_->size())))
        .message(tensor_proto::kExternalData, encode_entry("length", text(bytes.size())))
        .integer(tensor_proto::kDataLocation, tensor_proto::kExternalLocation);
    external_->write(bytes);
  }

  AtomicFile* external_;
  std::string location_;
  Tensors borrowed_;
};

}  // namespace

void write_model(const ModelDef& model, const std::filesystem::path& path,
                 int64_t max_inline_bytes) {
  AtomicFile file(path);
  const std::filesystem::path external_path = path.string() + ".data";
  std::optional<AtomicFile> external;
  if (weight_bytes(model.graph) > max_inline_bytes) external.emplace(external_path);
  Writer writer(external ? &*external : nullptr, external_path.filename().string());

  Encoder proto;
  proto.integer(model_proto::kIrVersion, model.ir_version);
  proto.string(model_proto::kProducerName, "revenant");
  proto.message(model_proto::kGraph, writer.graph(model.graph));
  if (model.opset) {
    proto.message(model_proto::kOpsetImport,
                  Encoder().integer(opset_proto::kVersion, *model.opset));
  }
  for (const auto& [key, value] : model.metadata) {
    proto.message(model_proto::kMetadataProps, encode_entry(key, value));
  }

  // Protobuf, which other tools read the file with, takes no more.
  if (proto.size() > INT32_MAX) {
    fail(ErrorKind::kLimit, "the graph takes over 2 GB without its large weights");
  }
  proto.write_to(file);
  if (external) external->commit();
  file.commit();
}

}  // namespace revenant::onnx
