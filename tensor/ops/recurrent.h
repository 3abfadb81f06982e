#pragma once

#include "absl/functional/function_ref.h"
#include "revenant/tensor/op.h"
#include "revenant/tensor/ops/kinds.h"

namespace revenant::ops {

// A whole stack of RNN, GRU or LSTM layers, on float32 or float64.
//
// (input, h0?, c0?, lengths?, then kWeightSlots operands for each layer's each direction)
//   -> (output, h_n, and c_n for an LSTM)
//
// input is [time, batch, features] and output [time, batch, directions * out], or both batch first;
// out is the projection's size if there is one, else the hidden size. States are always
// [layers * directions, batch, size], and start as zeros if absent. lengths is int64 or int32
// [batch], each from 0 to time; output is zero past a length, and a sequence of length 0 keeps its
// initial state.
struct Recurrent {
  enum class Cell : uint8_t { kRnn, kGru, kLstm };
  enum class Direction : uint8_t { kForward, kReverse, kBidirectional };
  // The order of the gates in a weight's rows. PyTorch has input, forget, cell, output for an LSTM
  // and reset, update, new for a GRU. ONNX has input, output, forget, cell and update, reset, new.
  enum class GateOrder : uint8_t { kPyTorch, kOnnx };
  using Activation = RecurrentActivation;
  // Positions among the operands, which files rely on.
  enum Operand : uint8_t { kInput = 0, kH0 = 1, kC0 = 2, kLengths = 3, kFirstWeight = 4 };
  // Positions among the weights of one direction of one layer.
  enum WeightSlot : uint8_t {
    kWeightIh = 0,   // [gates * hidden, features]
    kWeightHh = 1,   // [gates * hidden, out]
    kBiasIh = 2,     // [gates * hidden]?
    kBiasHh = 3,     // [gates * hidden]?
    kWeightHr = 4,   // [out, hidden]?, the projection of an LSTM; in all layers or none
    kPeepholes = 5,  // [3 * hidden]?, of an LSTM, in the order i, o, f
    kWeightSlots = 6,
  };

  static constexpr std::string_view kName = "recurrent";
  static constexpr Signature kSignature{.most = Signature::kAny, .cpu_operands = 1U << kLengths};
  Cell cell = Cell::kRnn;
  int64_t layers = 1;
  Direction direction = Direction::kForward;
  bool batch_first = false;
  GateOrder gate_order = GateOrder::kPyTorch;
  bool linear_before_reset = true;  // PyTorch's GRU.
  bool input_forget = false;        // The forget gate is 1 - the input gate.
  double clip = 0;                  // If positive, bounds what the gates' activations get.
  // Empty for the usual ones. Otherwise ONNX's f, g, h (1, 2 or 3 by cell) for each direction, and
  // `alphas` and `betas` are empty (all zero) or have one value for each of them.
  std::vector<Activation> activations = {};
  std::vector<double> alphas = {};
  std::vector<double> betas = {};

  int64_t directions() const { return direction == Direction::kBidirectional ? 2 : 1; }
  int64_t gates() const {
    if (cell == Cell::kRnn) return 1;
    return cell == Cell::kGru ? 3 : 4;
  }
  int64_t activations_per_direction() const {
    if (cell == Cell::kRnn) return 1;
    return cell == Cell::kGru ? 2 : 3;
  }
  // The operand index of a weight. `pass` is layer * directions() + direction.
  static size_t weight_index(int64_t pass, WeightSlot slot) {
    return static_cast<size_t>(kFirstWeight) + static_cast<size_t>(pass) * kWeightSlots + slot;
  }

  void fields(FieldVisitor& visit) {
    visit("cell", cell);
    visit("layers", layers);
    visit("direction", direction);
    visit("batch_first", batch_first);
    visit("gate_order", gate_order);
    visit("linear_before_reset", linear_before_reset);
    visit("input_forget", input_forget);
    visit("clip", clip);
    visit("activations", activations);
    visit("alphas", alphas);
    visit("betas", betas);
  }
  std::string_view label() const;
  // The part of the rule that needs no sizes: the options, and which of `count` operands are there.
  void check_structure(size_t count, absl::FunctionRef<bool(size_t)> has) const;
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  double flops(Operands in, const Metas& out) const;
};
EnumNames enum_names(Recurrent::Cell);
EnumNames enum_names(Recurrent::Direction);
EnumNames enum_names(Recurrent::GateOrder);
EnumNames enum_names(Recurrent::Activation);

}  // namespace revenant::ops
