#include "revenant/cpu/recurrent/cell_code.h"

#include <type_traits>

#include "revenant/base/linking.h"

namespace revenant::cpu {
namespace {

using ops::Recurrent;
using Activation = Recurrent::Activation;

// ONNX's f, g and h. An RNN has only f, which is tanh.
Activation usual_activation(Recurrent::Cell cell, int64_t index) {
  return index == 0 && cell != Recurrent::Cell::kRnn ? Activation::kSigmoid : Activation::kTanh;
}

CellOptions options_of(const Recurrent& op, int64_t direction) {
  CellOptions options;
  options.clip = op.clip;
  options.input_forget = op.input_forget;
  for (int64_t i = 0; i < op.activations_per_direction(); ++i) {
    const int64_t at = direction * op.activations_per_direction() + i;
    options.functions[i] = {
        .kind = op.activations.empty() ? usual_activation(op.cell, i) : op.activations[at],
        .alpha = op.alphas.empty() ? 0 : op.alphas[at],
        .beta = op.betas.empty() ? 0 : op.betas[at]};
  }
  return options;
}

std::array<Phase, 2> phases_of(const Recurrent& op, const CellOptions& options,
                               bool has_peepholes) {
  if (op.cell == Recurrent::Cell::kLstm) {
    return {has_peepholes ? Phase::kPeepholeLstm : Phase::kLstm, Phase::kProjection};
  }
  if (op.cell == Recurrent::Cell::kGru) {
    return {op.linear_before_reset ? Phase::kGru : Phase::kGruReset, Phase::kGruCandidate};
  }
  return {options.functions[0].kind == Activation::kRelu ? Phase::kReluRnn : Phase::kTanhRnn};
}

bool has_hard_gates(const CellOptions& options, Phase first) {
  return options.functions[0].kind == Activation::kHardSigmoid &&
         (first == Phase::kLstm || first == Phase::kGru || first == Phase::kGruReset);
}

bool has_tuned_gates(const Recurrent& op, const CellOptions& options, Phase first) {
  if (op.clip > 0 || op.input_forget) return false;
  for (int64_t i = has_hard_gates(options, first) ? 1 : 0;
       i < op.activations_per_direction() && first != Phase::kReluRnn; ++i) {
    if (options.functions[i].kind != usual_activation(op.cell, i)) return false;
  }
  return true;
}

// Null if the program was linked without it.
auto tuned_gates(Recurrent::Cell cell) {
  if (cell == Recurrent::Cell::kRnn) return if_linked<&rnn_gates>();
  return cell == Recurrent::Cell::kGru ? if_linked<&gru_gates>() : if_linked<&lstm_gates>();
}

}  // namespace

template <typename T>
CellCode<T> cell_code(const Recurrent& op, int64_t direction, bool has_peepholes) {
  CellCode<T> code;
  code.options = options_of(op, direction);
  code.reverse = direction == 1 || op.direction == Recurrent::Direction::kReverse;
  const std::array<Phase, 2> phases = phases_of(op, code.options, has_peepholes);
  code.phases = {plain_gates<T>(phases[0]), plain_gates<T>(phases[1])};
  if constexpr (std::is_same_v<T, float>) {
    const auto usual = tuned_gates(op.cell);
    const bool is_rare = has_peepholes || has_hard_gates(code.options, phases[0]);
    const auto first = is_rare ? if_linked<&rare_gates>() : usual;
    if (has_tuned_gates(op, code.options, phases[0]) && first != nullptr && usual != nullptr)
      code.phases = {first(phases[0]), usual(phases[1])};
  }
  return code;
}

template CellCode<float> cell_code(const Recurrent&, int64_t, bool);
template CellCode<double> cell_code(const Recurrent&, int64_t, bool);

}  // namespace revenant::cpu
