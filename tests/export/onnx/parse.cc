// The one test file that includes protobuf's headers.
#include "onnx/defs/parser.h"

#include <stdexcept>
#include <string>
#include <vector>

namespace revenant::onnx_test {
namespace {

template <typename Message>
void parse(const std::string& source, Message& message) {
  const auto status = ::ONNX_NAMESPACE::OnnxParser::Parse(message, source.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
}

}  // namespace

std::string model_bytes(const std::string& graph, int opset, int ir_version) {
  const std::string source = "<ir_version: " + std::to_string(ir_version) +
                             ", opset_import: [\"\": " + std::to_string(opset) +
                             ", \"local\": 1]>\n" + graph;
  ::ONNX_NAMESPACE::ModelProto model;
  parse(source, model);
  return model.SerializeAsString();
}

std::string with_sparse_initializer(const std::string& bytes, const std::string& values,
                                    const std::string& indices, const std::vector<int64_t>& sizes) {
  ::ONNX_NAMESPACE::ModelProto model;
  if (!model.ParseFromString(bytes)) throw std::logic_error("not a model");
  auto& sparse = *model.mutable_graph()->add_sparse_initializer();
  parse(values, *sparse.mutable_values());
  parse(indices, *sparse.mutable_indices());
  sparse.mutable_dims()->Add(sizes.begin(), sizes.end());
  return model.SerializeAsString();
}

std::string rewritten_by_protobuf(const std::string& bytes) {
  ::ONNX_NAMESPACE::ModelProto model;
  if (!model.ParseFromString(bytes)) throw std::logic_error("not a model");
  model.DiscardUnknownFields();
  return model.SerializeAsString();
}

}  // namespace revenant::onnx_test
