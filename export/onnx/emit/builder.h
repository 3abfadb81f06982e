// Assembles a GraphDef: nodes, subgraphs, constants and unique names. Internal.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "revenant/export/onnx/format/model.h"

namespace revenant::onnx {

using AttributeDefs = std::vector<AttributeDef>;

// An attribute that is 0 or 1.
inline AttributeDef flag(std::string name, bool value) { return {std::move(name), int64_t{value}}; }

// Values are their names. All initialisers go in the main graph, which subgraphs can read.
class Builder {
 public:
  Builder() : open_{&main_} {}
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  // `wish`, or `wish` with a number after it if that is taken. It is then taken.
  std::string unique_name(const std::string& wish);

  // Appends a node to the innermost open graph, and gives its outputs.
  Names add_many(std::string op_type, Names inputs, AttributeDefs attributes, size_t output_count);
  std::string add(std::string op_type, Names inputs, AttributeDefs attributes = {});
  std::string cast(const std::string& x, DType from, DType to);
  std::string concat(const Names& parts, int64_t axis = 0);
  std::string transpose(const std::string& x, const Ints& order);
  // Sizes `start` to `end` of x, as a vector.
  std::string shape(const std::string& x, int64_t start, int64_t end);
  // x's elements in a vector.
  std::string flat(const std::string& x);

  // An initialiser under exactly this name, which must have been taken for it.
  void add_initializer(const std::string& name, const Tensor& tensor);
  // An initialiser; equal ones are written once.
  std::string constant(const Tensor& tensor, const std::string& wish = "constant");
  // An int64 vector.
  std::string list(const Ints& values);
  // Constants with no axes.
  std::string scalar(double value, DType dtype);
  std::string integer(int64_t value);

  // The innermost open graph.
  GraphDef& current() { return *open_.back(); }
  // Builds a subgraph. `fill` adds its nodes, and gives its outputs.
  std::shared_ptr<GraphDef> subgraph(const std::string& name, std::vector<ValueDef> inputs,
                                     const std::function<std::vector<ValueDef>()>& fill);
  // The main graph, without the nodes and initialisers that nothing reads.
  GraphDef finish();

 private:
  GraphDef main_;
  std::vector<GraphDef*> open_;
  std::unordered_map<std::string, size_t> name_uses_;
  std::map<std::tuple<DType, Ints, std::string_view>, std::string> constants_;
};

}  // namespace revenant::onnx
