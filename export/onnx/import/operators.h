// The ONNX operators that are imported. Internal.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/export/onnx/import/node_reader.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::onnx {

struct Operator {
  std::string_view name;
  // Adds the ops that compute the node, and gives a new value for each of its outputs.
  ValueIds (*convert)(NodeReader& node);
  // For the table in docs/onnx.md.
  std::string_view note = {};
};
using Operators = std::span<const Operator>;

// All of them, by name.
const std::vector<Operator>& all_operators();
// Null if there is none.
const Operator* find_operator(std::string_view name);
// All of them as a Markdown table.
std::string operator_table();

// Each family has a file.
Operators control_operators();
Operators elementwise_operators();
Operators layer_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators shaping_operators();

}  // namespace revenant::onnx
