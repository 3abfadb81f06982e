#include <algorithm>
#include <cmath>

#include "revenant/cpu/recurrent/gates.h"

namespace revenant::cpu {
namespace {

// Each comparison is written so that NaN passes.
double activate(const CellOptions::Function& function, double x) {
  using enum ops::Recurrent::Activation;
  const auto [kind, alpha, beta] = function;
  switch (kind) {
    case kSigmoid:
      return 1 / (1 + std::exp(-x));
    case kTanh:
      return std::tanh(x);
    case kRelu:
      return x < 0 ? 0 : x;
    case kAffine:
      return alpha * x + beta;
    case kLeakyRelu:
      return x < 0 ? alpha * x : x;
    case kThresholdedRelu:
      return x <= alpha ? 0 : x;
    case kScaledTanh:
      return alpha * std::tanh(beta * x);
    case kHardSigmoid:
      return std::clamp(alpha * x + beta, 0.0, 1.0);
    case kElu:
      return x < 0 ? alpha * std::expm1(x) : x;
    case kSoftsign:
      return std::isinf(x) ? std::copysign(1.0, x) : x / (1 + std::abs(x));
    case kSoftplus:
      break;
  }
  return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
}

// One unit of one row.
template <typename T>
class Unit {
 public:
  Unit(const GateBlock<T>& block, int64_t row, int64_t unit)
      : block_(block),
        options_(*block.options),
        row_(row),
        unit_(unit),
        at_(row * block.state_stride + unit) {}

  double next(Phase phase) const {
    switch (phase) {
      case Phase::kTanhRnn:
      case Phase::kReluRnn:
        return gate(0, sum(0));
      case Phase::kGru:
        return blend(gate(0, sum(1)), input(2) + gate(0, sum(0)) * hidden(2));
      case Phase::kGruReset:
        block_.cell[at_] = static_cast<T>(gate(0, sum(1)));
        return gate(0, sum(0)) * block_.previous[at_];
      case Phase::kGruCandidate:
        return blend(block_.cell[at_], input(2) + hidden(0));
      case Phase::kLstm:
      case Phase::kPeepholeLstm:
        return lstm();
      case Phase::kProjection:
        break;
    }
    return hidden(0);
  }

 private:
  double read(const GateSums<T>& sums, int gate) const {
    const int64_t group = unit_ / options_.lanes;
    const bool whole = (group + 1) * options_.lanes <= block_.units;
    return sums.data[row_ * sums.row_stride + group * sums.group_stride + unit_ % options_.lanes +
                     gate * (whole ? sums.gate_stride : sums.partial_gate_stride)];
  }
  double input(int gate) const { return read(block_.input, gate); }
  double hidden(int gate) const { return read(block_.hidden, gate); }
  double sum(int gate) const { return input(gate) + hidden(gate); }

  double gate(int function, double x) const {
    if (options_.clip > 0) x = std::clamp(x, -options_.clip, options_.clip);
    return activate(options_.functions[function], x);
  }

  double blend(double z, double candidate_sum) const {
    return (1 - z) * gate(1, candidate_sum) + z * block_.previous[at_];
  }

  double peep(int index, double c) const {
    return block_.peepholes ? c * block_.peepholes[index * options_.hidden_size + unit_] : 0;
  }

  double lstm() const {
    const double before = block_.cell[at_];
    const double i = gate(0, sum(0) + peep(0, before));
    const double f = options_.input_forget ? 1 - i : gate(0, sum(1) + peep(2, before));
    const double c = f * before + i * gate(1, sum(2));
    block_.cell[at_] = static_cast<T>(c);
    // As in ONNX Runtime, the clip bounds the gates but not the cell state.
    return gate(0, sum(3) + peep(1, c)) * activate(options_.functions[2], c);
  }

  const GateBlock<T>& block_;
  const CellOptions& options_;
  int64_t row_;
  int64_t unit_;
  int64_t at_;
};

template <typename T>
[[gnu::noinline]] void finish_phase(Phase phase, const GateBlock<T>& block) {
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t unit = 0; unit < block.units; ++unit) {
      const auto next = static_cast<T>(Unit<T>(block, row, unit).next(phase));
      block.next[row * block.state_stride + unit] = next;
      if (block.output) block.output_row(row)[unit] = next;
    }
  }
}

template <typename T, Phase kPhase>
void finish(const GateBlock<T>& block) {
  finish_phase(kPhase, block);
}

}  // namespace

template <typename T>
PhaseKernels<T> plain_gates(Phase phase) {
  using enum Phase;
  switch (phase) {
    case kTanhRnn:
      return {.finish = finish<T, kTanhRnn>};
    case kReluRnn:
      return {.finish = finish<T, kReluRnn>};
    case kGru:
      return {.finish = finish<T, kGru>};
    case kGruReset:
      return {.finish = finish<T, kGruReset>};
    case kGruCandidate:
      return {.finish = finish<T, kGruCandidate>};
    case kLstm:
      return {.finish = finish<T, kLstm>};
    case kPeepholeLstm:
      return {.finish = finish<T, kPeepholeLstm>};
    case kProjection:
      break;
  }
  return {.finish = finish<T, kProjection>};
}

template PhaseKernels<float> plain_gates(Phase phase);
template PhaseKernels<double> plain_gates(Phase phase);

}  // namespace revenant::cpu
