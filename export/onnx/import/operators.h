// The ONNX operators that are imported. Internal.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/export/onnx/import/node_reader.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::onnx {

struct Operator {
  std::string_view name;
  // Adds the ops that compute the node, and gives a new value for each of its outputs.
  ValueIds (*convert)(NodeReader& node);
  // For the table in docs/onnx.md.
  std::string_view note = {};
  // It computes in float32 on 16-bit floats, and rounds only its outputs. Set for a whole family.
  bool widens = false;
};
using Operators = std::span<const Operator>;

// All of them, by name.
const std::vector<Operator>& all_operators();
// Null if there is none. Outside ONNX's own domain, a name starts with its domain and a dot.
const Operator* find_operator(std::string_view name);
// All of them as a Markdown table.
std::string operator_table();

// Each family has a file.
Operators attention_operators();
Operators cast_operators();
Operators control_operators();
Operators elementwise_operators();
Operators fused_operators();
Operators layer_operators();
Operators loss_operators();
Operators quantized_operators();
Operators random_operators();
Operators rearranging_operators();
Operators recurrent_operators();
Operators reduction_operators();
Operators resampling_operators();
Operators selection_operators();
Operators sequence_operators();
Operators shaping_operators();
Operators signal_operators();

// What several families share.

// The dtype that an attribute names by its number.
DType dtype_attribute(NodeReader& node, std::string_view name, DType otherwise);
// The window of a convolution or a pool.
ops::Window window_of(NodeReader& node);
// x [batch, time, ...] with the first `lengths[row]` steps of each row reversed.
Term reverse_rows(Term x, Term lengths);
// com.microsoft's DynamicQuantizeLSTM, given the options that it shares with LSTM.
ValueIds quantized_lstm(NodeReader& node, const ops::Recurrent& options);

}  // namespace revenant::onnx
