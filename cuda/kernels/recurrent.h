// What recurrent layers need beside cuDNN.
#pragma once

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

REVENANT_DEVICE int64_t length_of(const Lengths& lengths, int64_t row) {
  if (lengths.array.data == nullptr) return lengths.most;
  return clamp<int64_t>(load<int64_t>(lengths.array, row) - lengths.earlier, 0, lengths.most);
}

REVENANT_DEVICE void run(const Retime& op, int64_t item) {
  const int64_t feature = item % op.features;
  const int64_t row = item / op.features % op.batch;
  const int64_t step = item / op.features / op.batch;
  const auto at = [&](const Sequences& sequences, int64_t time) {
    return time * sequences.time_stride + row * sequences.batch_stride + feature;
  };
  const int64_t length = length_of(op.lengths, row);
  if (step >= length) return store_bits(op.out.array, at(op.out, step), 0);
  move(op.out.array, at(op.out, step), op.x.array, at(op.x, op.reverse ? length - 1 - step : step));
}

REVENANT_DEVICE void run(const KeepIdleState& op, int64_t item) {
  if (length_of(op.lengths, item / op.size % op.batch) > 0) return;
  if (op.initial.data == nullptr) return store_bits(op.state, item, 0);
  move(op.state, item, op.initial, item);
}

template <typename T>
REVENANT_DEVICE T activate(const Gates::Function& function, T x) {
  using Kind = Gates::Activation;
  const auto alpha = static_cast<T>(function.alpha);
  const auto beta = static_cast<T>(function.beta);
  switch (function.kind) {
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kTanh:
      return std::tanh(x);
    case Kind::kRelu:
      return larger<T>(x, 0);
    case Kind::kAffine:
      return alpha * x + beta;
    case Kind::kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case Kind::kThresholdedRelu:
      return x <= alpha ? 0 : x;
    case Kind::kScaledTanh:
      return alpha * std::tanh(beta * x);
    case Kind::kHardSigmoid:
      return clamp<T>(alpha * x + beta, 0, 1);
    case Kind::kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case Kind::kSoftsign:
      return x / (1 + std::fabs(x));
    case Kind::kSoftplus:
      break;
  }
  return softplus(x);
}

// One unit of one sequence, at one step.
template <typename T>
struct Unit {
  const Gates& op;
  int64_t item;

  REVENANT_DEVICE T part(const Array& product, const Array& bias, int gate) const {
    const int64_t row = op.starts[gate] + item % op.hidden;
    return load<T>(product, item / op.hidden * op.rows + row) + load_or<T>(bias, row, 0);
  }
  REVENANT_DEVICE T from_input(int gate) const { return part(op.from_input, op.input_bias, gate); }
  REVENANT_DEVICE T from_state(int gate) const { return part(op.from_state, op.state_bias, gate); }
  REVENANT_DEVICE T clipped(int function, T x) const {
    const auto bound = static_cast<T>(op.clip);
    return activate(op.functions[function], bound > 0 ? clamp(x, -bound, bound) : x);
  }
  REVENANT_DEVICE T gate(int function, int index, T extra = 0) const {
    return clipped(function, from_input(index) + from_state(index) + extra);
  }
  REVENANT_DEVICE T peep(int index, T cell) const {
    if (op.peepholes.data == nullptr) return 0;
    return load<T>(op.peepholes, index * op.hidden + item % op.hidden) * cell;
  }

  REVENANT_DEVICE T lstm() const {
    const T old = load<T>(op.c, item);
    const T input = gate(0, 0, peep(0, old));
    const T forget = op.input_forget ? 1 - input : gate(0, 1, peep(2, old));
    const T cell = forget * old + input * gate(1, 2);
    store(op.c, item, cell);
    return gate(0, 3, peep(1, cell)) * activate(op.functions[2], cell);
  }

  REVENANT_DEVICE T gru() const {
    const T old = load<T>(op.h, item);
    const T reset = op.stage == Gates::Stage::kGruAfterReset ? 1 : gate(0, 0);
    if (op.stage == Gates::Stage::kGruReset) return reset * old;
    const T keep = gate(0, 1);
    return (1 - keep) * clipped(1, from_input(2) + reset * from_state(2)) + keep * old;
  }
};

REVENANT_DEVICE void run(const Gates& op, int64_t item) {
  if (op.step >= length_of(op.lengths, item / op.hidden)) return store_bits(op.out, item, 0);
  with_float(op.out.dtype, [&]<typename T>(T) {
    const Unit<T> unit{op, item};
    if (op.stage == Gates::Stage::kRnn) return store(op.out, item, unit.gate(0, 0));
    store(op.out, item, op.stage == Gates::Stage::kLstm ? unit.lstm() : unit.gru());
  });
}

REVENANT_DEVICE void run(const CommitStep& op, int64_t item) {
  if (op.step >= length_of(op.lengths, item / op.size)) return;
  move(op.h, item, op.next, item);
  move(op.out, item, op.next, item);
}

}  // namespace revenant::cuda::kernels
