#include <algorithm>

#include "revenant/export/onnx/format/fields.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/export/onnx/format/read_tensor.h"

namespace revenant::onnx {
namespace {

using wire::Message;

std::string domain_of(const std::string& name) { return name == "ai.onnx" ? "" : name; }

// The version of ONNX's own domain. If it is imported more than once, the highest binds.
std::optional<int64_t> own_opset(const std::vector<Message>& imports) {
  std::optional<int64_t> highest;
  for (const Message& opset : imports) {
    if (!domain_of(opset.string(opset_proto::kDomain)).empty()) continue;
    const int64_t version = opset.integer(opset_proto::kVersion);
    highest = std::max(highest.value_or(version), version);
  }
  return highest;
}

// The name of a TypeProto's kind, or "" for a dense tensor.
std::string other_kind_of(const Message& type) {
  switch (type.last_of({type_proto::kTensorType, type_proto::kSequenceType, type_proto::kMapType,
                        type_proto::kSparseTensorType, type_proto::kOptionalType})) {
    case type_proto::kSequenceType:
      return "sequence";
    case type_proto::kMapType:
      return "map";
    case type_proto::kSparseTensorType:
      return "sparse tensor";
    case type_proto::kOptionalType:
      return "optional";
    default:
      return "";
  }
}

DimDef read_dim(const Message& proto) {
  if (proto.last_of({dimension_proto::kDimValue, dimension_proto::kDimParam}) ==
      dimension_proto::kDimValue) {
    return {.size = proto.integer(dimension_proto::kDimValue)};
  }
  return {.name = proto.string(dimension_proto::kDimParam)};
}

ValueDef read_value(const Message& proto) {
  const Message type = proto.message(value_info_proto::kType);
  ValueDef value{.name = proto.string(value_info_proto::kName),
                 .unsupported_type = other_kind_of(type)};
  if (!value.unsupported_type.empty()) return value;
  const Message tensor = type.message(type_proto::kTensorType);
  if (const int64_t code = tensor.integer(tensor_type_proto::kElemType); code != 0) {
    value.dtype = dtype_from_code(code);
    if (!value.dtype) value.unsupported_type = type_name(code);
  }
  if (tensor.has(tensor_type_proto::kShape)) {
    value.dims.emplace();
    const Message shape = tensor.message(tensor_type_proto::kShape);
    for (const Message& dim : shape.messages(shape_proto::kDim)) {
      value.dims->push_back(read_dim(dim));
    }
  }
  return value;
}

class Reader {
 public:
  Reader(TensorReader tensors, bool fake_weights)
      : tensors_(std::move(tensors)), fake_weights_(fake_weights) {}

  ModelDef model(const Message& proto) const {
    if (!proto.has(model_proto::kGraph)) bad_format("is not an ONNX model: it has no graph");
    ModelDef model;
    model.ir_version = proto.integer(model_proto::kIrVersion);
    model.opset = own_opset(proto.messages(model_proto::kOpsetImport));
    model.graph = graph(proto.message(model_proto::kGraph));
    for (const Message& item : proto.messages(model_proto::kFunctions)) {
      model.functions.push_back(function(item));
    }
    for (const Message& entry : proto.messages(model_proto::kMetadataProps)) {
      model.metadata[entry.string(entry_proto::kKey)] = entry.string(entry_proto::kValue);
    }
    return model;
  }

 private:
  GraphDef graph(const Message& proto) const {
    GraphDef graph;
    graph.name = proto.string(graph_proto::kName);
    graph.nodes = nodes(proto.messages(graph_proto::kNode));
    for (const Message& item : proto.messages(graph_proto::kInput)) {
      graph.inputs.push_back(read_value(item));
    }
    for (const Message& item : proto.messages(graph_proto::kOutput)) {
      graph.outputs.push_back(read_value(item));
    }
    for (const Message& item : proto.messages(graph_proto::kInitializer)) {
      graph.initializers.push_back(tensors_.read(item, fake_weights_));
    }
    for (const Message& item : proto.messages(graph_proto::kSparseInitializer)) {
      graph.initializers.push_back(tensors_.read_sparse(item));
    }
    return graph;
  }

  FunctionDef function(const Message& proto) const {
    FunctionDef function;
    function.domain = domain_of(proto.string(function_proto::kDomain));
    function.overload = proto.string(function_proto::kOverload);
    function.opset = own_opset(proto.messages(function_proto::kOpsetImport));
    function.attribute_names = proto.strings(function_proto::kAttribute);
    function.defaults = attributes(proto.messages(function_proto::kAttributeProto));
    function.body.name = proto.string(function_proto::kName);
    function.body.nodes = nodes(proto.messages(function_proto::kNode));
    for (const std::string& name : proto.strings(function_proto::kInput)) {
      function.body.inputs.push_back({name});
    }
    for (const std::string& name : proto.strings(function_proto::kOutput)) {
      function.body.outputs.push_back({name});
    }
    return function;
  }

  std::vector<NodeDef> nodes(const std::vector<Message>& protos) const {
    std::vector<NodeDef> nodes;
    nodes.reserve(protos.size());
    for (const Message& proto : protos) {
      nodes.push_back({.op_type = proto.string(node_proto::kOpType),
                       .inputs = proto.strings(node_proto::kInput),
                       .outputs = proto.strings(node_proto::kOutput),
                       .attributes = attributes(proto.messages(node_proto::kAttribute)),
                       .name = proto.string(node_proto::kName),
                       .domain = domain_of(proto.string(node_proto::kDomain)),
                       .overload = proto.string(node_proto::kOverload)});
    }
    return nodes;
  }

  std::vector<AttributeDef> attributes(const std::vector<Message>& protos) const {
    std::vector<AttributeDef> attributes;
    for (const Message& proto : protos) attributes.push_back(attribute(proto));
    return attributes;
  }

  AttributeDef attribute(const Message& proto) const {
    const std::string name = proto.string(attribute_proto::kName);
    const std::string reference = proto.string(attribute_proto::kRefAttrName);
    if (!reference.empty()) return {name, AttributeReference{reference}};
    switch (proto.integer(attribute_proto::kType)) {
      case attribute_type::kInt:
        return {name, proto.integer(attribute_proto::kInt)};
      case attribute_type::kFloat:
        return {name, double{proto.real(attribute_proto::kFloat)}};
      case attribute_type::kString:
        return {name, proto.string(attribute_proto::kString)};
      case attribute_type::kInts:
        return {name, proto.integers(attribute_proto::kInts)};
      case attribute_type::kFloats: {
        const std::vector<float> values = proto.reals(attribute_proto::kFloats);
        return {name, std::vector<double>(values.begin(), values.end())};
      }
      case attribute_type::kStrings:
        return {name, proto.strings(attribute_proto::kStrings)};
      case attribute_type::kTensor:
        return {name, tensors_.read(proto.message(attribute_proto::kTensor), fake_weights_)};
      case attribute_type::kSparseTensor:
        return {name, tensors_.read_sparse(proto.message(attribute_proto::kSparseTensor))};
      case attribute_type::kGraph:
        return {name, std::make_shared<GraphDef>(graph(proto.message(attribute_proto::kGraph)))};
      default:
        return {name, OtherAttribute{}};
    }
  }

  TensorReader tensors_;
  bool fake_weights_;
};

}  // namespace

ModelDef read_model(const InputFile& file, const std::optional<std::filesystem::path>& path,
                    bool fake_weights) {
  if (file.size() == 0) bad_format("is empty");
  if (file.read_text(0, 8).ends_with("ORTM"))
    fail(ErrorKind::kUnsupported,
         "it is an .ort file, in ONNX Runtime's own format, not an ONNX model");
  wire::Source source(file);
  return Reader(TensorReader(path), fake_weights).model(Message(source));
}

}  // namespace revenant::onnx
