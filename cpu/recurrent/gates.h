// What a cell does once its matrix products are known. Gates are in PyTorch's order: ifgo and rzn.
#pragma once

#include <array>
#include <cstdint>

#include "revenant/cpu/gemm/gemm.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::cpu {

// A step is one phase or two. Each is a product with the state, then work on each unit.
enum class Phase : uint8_t {
  kTanhRnn,
  kReluRnn,
  kGru,
  // A GRU that resets before its product: this phase gives r * h, and leaves z in `cell`.
  kGruReset,
  kGruCandidate,
  kLstm,
  kPeepholeLstm,
  // Passes the product on as it is.
  kProjection,
};

// The products of some rows with the weights of some units, one value for each gate. Units come in
// groups as wide as a vector; the gates of a last, partial group may lie closer together.
template <typename T>
struct GateSums {
  T* data;
  int64_t row_stride;
  int64_t group_stride;
  int64_t gate_stride;
  int64_t partial_gate_stride;
};

// ONNX's options for one direction. Only the plain gates follow them all.
struct CellOptions {
  struct Function {
    ops::Recurrent::Activation kind = ops::Recurrent::Activation::kTanh;
    double alpha = 0;
    double beta = 0;
  };

  std::array<Function, 3> functions;
  double clip = 0;
  bool input_forget = false;
  int64_t hidden_size = 0;
  int64_t lanes = 0;
};

// One phase, for some rows and a range of units. Pointers are to the range's first unit.
template <typename T>
struct GateBlock {
  int64_t rows;
  int64_t units;
  GateSums<T> input;
  GateSums<T> hidden;
  // Rows of state are padded to whole vectors.
  T* previous;
  T* next;
  T* cell;
  int64_t state_stride;
  // Optional: gets a copy of `next`, with no padding.
  T* output;
  int64_t output_stride;
  // Optional: where each row lies in `output`.
  const int64_t* output_order;
  const CellOptions* options;
  const T* peepholes;

  T* output_row(int64_t row) const {
    return output + (output_order ? output_order[row] : row) * output_stride;
  }
};

// A product of one row of state with float32 weights whose gates are interleaved in whole vectors.
struct RowProduct {
  const float* state;
  PackedView weights;
  const float* bias;
  // Starts at the last unit, whose weights the previous step read last.
  bool backwards;
  // Further steps swap `previous` and `next`, move the input and output on, and may turn around.
  int64_t steps = 1;
  int64_t input_step = 0;
  int64_t output_step = 0;
  bool alternates = false;
};

template <typename T>
struct PhaseKernels {
  void (*finish)(const GateBlock<T>& block) = nullptr;
  // Optional: makes block.hidden itself, and keeps it in registers.
  void (*multiply_and_finish)(const RowProduct& product, const GateBlock<T>& block) = nullptr;
};

// Vector code for the usual activations, on the best target that this CPU supports. Each kind of
// cell has a function of its own, so that a program can be linked without the others.
PhaseKernels<float> rnn_gates(Phase phase);
PhaseKernels<float> gru_gates(Phase phase);
PhaseKernels<float> lstm_gates(Phase phase);
// For kPeepholeLstm; and for kGru, kGruReset and kLstm with hard sigmoids for their gates.
PhaseKernels<float> rare_gates(Phase phase);

// Scalar code for any options; T is float or double.
template <typename T>
PhaseKernels<T> plain_gates(Phase phase);

}  // namespace revenant::cpu
