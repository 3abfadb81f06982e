#include <onnx/onnx_pb.h>

#include "revenant/export/onnx/format/file.h"

namespace revenant::onnx {
namespace {

namespace pb = ::ONNX_NAMESPACE;

// ONNX asks for page-aligned external data, so that it can be mapped.
constexpr uint64_t kExternalAlignment = 4096;

int64_t weight_bytes(const GraphDef& graph) {
  int64_t total = 0;
  for (const TensorDef& weight : graph.initializers) total += weight.tensor.nbytes().value();
  return total;
}

void set_entry(pb::StringStringEntryProto& entry, std::string_view key, std::string_view value) {
  entry.set_key(key);
  entry.set_value(value);
}

void write_value(const ValueDef& value, pb::ValueInfoProto& proto) {
  proto.set_name(value.name);
  if (!value.dtype) return;
  pb::TypeProto::Tensor& type = *proto.mutable_type()->mutable_tensor_type();
  type.set_elem_type(code_of(*value.dtype));
  if (!value.dims) return;
  pb::TensorShapeProto& shape = *type.mutable_shape();
  for (const DimDef& dim : *value.dims) {
    pb::TensorShapeProto::Dimension& out = *shape.add_dim();
    if (dim.size >= 0) out.set_dim_value(dim.size);
    if (!dim.name.empty()) out.set_dim_param(dim.name);
  }
}

class Writer {
 public:
  // Large tensors go to `external`, if there is one, which the model calls `location`.
  Writer(AtomicFile* external, std::string location)
      : external_(external), location_(std::move(location)) {}

  void graph(const GraphDef& def, pb::GraphProto& proto) {
    proto.set_name(def.name);
    for (const NodeDef& item : def.nodes) node(item, *proto.add_node());
    for (const ValueDef& item : def.inputs) write_value(item, *proto.add_input());
    for (const ValueDef& item : def.outputs) write_value(item, *proto.add_output());
    for (const TensorDef& item : def.initializers) tensor(item, *proto.add_initializer());
  }

 private:
  void node(const NodeDef& def, pb::NodeProto& proto) {
    proto.set_op_type(def.op_type);
    if (!def.name.empty()) proto.set_name(def.name);
    for (const std::string& name : def.inputs) proto.add_input(name);
    for (const std::string& name : def.outputs) proto.add_output(name);
    for (const AttributeDef& item : def.attributes) attribute(item, *proto.add_attribute());
  }

  void attribute(const AttributeDef& def, pb::AttributeProto& proto) {
    proto.set_name(def.name);
    if (const auto* integer = std::get_if<int64_t>(&def.value)) {
      proto.set_type(pb::AttributeProto::INT);
      proto.set_i(*integer);
    } else if (const auto* real = std::get_if<double>(&def.value)) {
      proto.set_type(pb::AttributeProto::FLOAT);
      proto.set_f(static_cast<float>(*real));
    } else if (const auto* word = std::get_if<std::string>(&def.value)) {
      proto.set_type(pb::AttributeProto::STRING);
      proto.set_s(*word);
    } else if (const auto* integers = std::get_if<Ints>(&def.value)) {
      proto.set_type(pb::AttributeProto::INTS);
      for (const int64_t item : *integers) proto.add_ints(item);
    } else if (const auto* reals = std::get_if<std::vector<double>>(&def.value)) {
      proto.set_type(pb::AttributeProto::FLOATS);
      for (const double item : *reals) proto.add_floats(static_cast<float>(item));
    } else if (const auto* words = std::get_if<Names>(&def.value)) {
      proto.set_type(pb::AttributeProto::STRINGS);
      for (const std::string& item : *words) proto.add_strings(item);
    } else if (const auto* value = std::get_if<TensorDef>(&def.value)) {
      proto.set_type(pb::AttributeProto::TENSOR);
      tensor(*value, *proto.mutable_t());
    } else {
      proto.set_type(pb::AttributeProto::GRAPH);
      graph(*std::get<std::shared_ptr<GraphDef>>(def.value), *proto.mutable_g());
    }
  }

  void tensor(const TensorDef& def, pb::TensorProto& proto) {
    const Tensor values = def.tensor.to(kCpu).contiguous();
    proto.set_name(def.name);
    proto.set_data_type(code_of(values.dtype()));
    for (const Dim& size : values.sizes()) proto.add_dims(size.value());
    const auto nbytes = static_cast<size_t>(values.nbytes().value());
    const std::string_view bytes(nbytes == 0 ? "" : static_cast<const char*>(values.data_ptr()),
                                 nbytes);
    if (external_ == nullptr || nbytes < kLargeTensorBytes) {
      proto.set_raw_data(bytes);
      return;
    }
    external_->write(std::string(-external_->size() % kExternalAlignment, '\0'));
    proto.set_data_location(pb::TensorProto::EXTERNAL);
    set_entry(*proto.add_external_data(), "location", location_);
    set_entry(*proto.add_external_data(), "offset", std::to_string(external_->size()));
    set_entry(*proto.add_external_data(), "length", std::to_string(nbytes));
    external_->write(bytes);
  }

  AtomicFile* external_;
  std::string location_;
};

}  // namespace

void write_model(const ModelDef& model, const std::filesystem::path& path,
                 int64_t max_inline_bytes) {
  AtomicFile file(path);
  const std::filesystem::path external_path = path.string() + ".data";
  std::optional<AtomicFile> external;
  if (weight_bytes(model.graph) > max_inline_bytes) external.emplace(external_path);

  pb::ModelProto proto;
  proto.set_ir_version(model.ir_version);
  proto.set_producer_name("revenant");
  if (model.opset) proto.add_opset_import()->set_version(*model.opset);
  for (const auto& [key, value] : model.metadata)
    set_entry(*proto.add_metadata_props(), key, value);
  Writer(external ? &*external : nullptr, external_path.filename().string())
      .graph(model.graph, *proto.mutable_graph());

  if (proto.ByteSizeLong() > INT32_MAX) {
    fail(ErrorKind::kLimit, "the graph takes over 2 GB without its large weights");
  }
  file.write(proto.SerializeAsString());
  if (external) external->commit();
  file.commit();
}

}  // namespace revenant::onnx
