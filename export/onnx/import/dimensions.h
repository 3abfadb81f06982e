// The symbols that stand for the dynamic axes of a model's inputs. Internal.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "revenant/export/onnx/format/model.h"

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

}  // namespace revenant::onnx
