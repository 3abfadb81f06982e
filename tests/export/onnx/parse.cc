// The one test file that includes protobuf's headers.
#include <onnx/defs/parser.h>

#include <stdexcept>
#include <string>

namespace revenant::onnx_test {

std::string model_bytes(const std::string& graph, int opset, int ir_version) {
  const std::string source = "<ir_version: " + std::to_string(ir_version) +
                             ", opset_import: [\"\": " + std::to_string(opset) +
                             ", \"local\": 1]>\n" + graph;
  ::ONNX_NAMESPACE::ModelProto model;
  const auto status = ::ONNX_NAMESPACE::OnnxParser::Parse(model, source.c_str());
  if (!status.IsOK()) throw std::logic_error(status.ErrorMessage());
  return model.SerializeAsString();
}

}  // namespace revenant::onnx_test
