// The symbols that stand for a model's dynamic axes. Internal.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "revenant/export/onnx/format/model.h"
#include "revenant/graph/graph.h"

namespace revenant::onnx {

// Inputs that share a dimension's name share a symbol. An axis with no real name gets a symbol of
// its own, and so does one whose name the same input has already used.
class InputDimensions {
 public:
  explicit InputDimensions(const GraphDef& graph);

  // Nothing if the input declares no shape.
  std::optional<Shape> sizes_of(const ValueDef& input);

 private:
  Dim new_symbol(const std::string& wish);

  std::map<std::string, Dim> named_;
  std::set<std::string> taken_;
};

// Declared shapes are often wrong, so they only fill in what inference could not tell: an output's
// whole shape if even its rank is unknown, and otherwise names for sizes that depend on data.
void adopt_declared_outputs(const GraphDef& def, graph::Graph& graph);

}  // namespace revenant::onnx
