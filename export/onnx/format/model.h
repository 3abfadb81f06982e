// An ONNX model as plain data. Internal.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "revenant/tensor/meta.h"
#include "revenant/tensor/tensor.h"

namespace revenant::onnx {

// The dtype that one of ONNX's element type numbers stands for, if we have it.
std::optional<DType> dtype_from_code(int64_t code);
int32_t code_of(DType dtype);
// The name of an element type, whether or not we have it.
std::string type_name(int64_t code);

struct TensorDef {
  std::string name;
  Tensor tensor;                 // Undefined if its type is unsupported.
  std::string unsupported_type;  // Such as "string".
};

struct GraphDef;

// An attribute of a kind that no supported operator takes.
struct OtherAttribute {};
// In a function's body: the value of the calling node's attribute `name`.
struct AttributeReference {
  std::string name;
};

struct AttributeDef {
  std::string name;
  std::variant<OtherAttribute, AttributeReference, int64_t, double, std::string, Ints,
               std::vector<double>, std::vector<std::string>, TensorDef, std::shared_ptr<GraphDef>>
      value;
};

using Names = std::vector<std::string>;

struct NodeDef {
  std::string op_type;
  Names inputs;  // An empty name leaves an optional one out.
  Names outputs;
  std::vector<AttributeDef> attributes = {};
  std::string name = {};
  std::string domain = {};  // Empty for ONNX's own.
  std::string overload = {};
};

// One axis of a declared shape: a number, a name, or neither.
struct DimDef {
  int64_t size = -1;
  std::string name = {};
};

struct ValueDef {
  std::string name;
  std::optional<DType> dtype = std::nullopt;
  std::optional<std::vector<DimDef>> dims = std::nullopt;
  std::string unsupported_type = {};  // Such as "string" or "sequence".
};

struct GraphDef {
  std::string name;
  std::vector<NodeDef> nodes;
  std::vector<ValueDef> inputs;
  std::vector<ValueDef> outputs;
  std::vector<TensorDef> initializers;
};

struct FunctionDef {
  std::string domain;
  std::string overload;
  GraphDef body;  // Its name is the function's.
  std::vector<AttributeDef> defaults;
  Names attribute_names;  // Those without a default.
  std::optional<int64_t> opset;
};

struct ModelDef {
  int64_t ir_version = 0;
  std::optional<int64_t> opset;  // Of ONNX's own domain.
  GraphDef graph;
  std::vector<FunctionDef> functions;
  std::map<std::string, std::string> metadata;
};

// The graphs in a node's attributes.
std::vector<GraphDef*> subgraphs(const NodeDef& node);

// The names that a node reads, those that its subgraphs take from around them included.
std::vector<std::string_view> names_read(const NodeDef& node);

}  // namespace revenant::onnx
