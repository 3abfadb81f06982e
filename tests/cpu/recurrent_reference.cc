#include "tests/cpu/recurrent_reference.h"

#include <algorithm>
#include <cmath>
#include <string_view>

namespace revenant::cpu {
namespace {

using ops::Recurrent;
using Values = std::vector<double>;

double formula(Recurrent::Activation kind, double x, double alpha, double beta) {
  using enum Recurrent::Activation;
  if (std::isnan(x)) return x;
  // clang-format off
  switch (kind) {
    case kSigmoid: return 0.5 + 0.5 * std::tanh(x / 2);
    case kTanh: return std::tanh(x);
    case kRelu: return std::fmax(x, 0);
    case kAffine: return alpha * x + beta;
    case kLeakyRelu: return x >= 0 ? x : alpha * x;
    case kThresholdedRelu: return x > alpha ? x : 0;
    case kScaledTanh: return alpha * std::tanh(beta * x);
    case kHardSigmoid: return std::fmin(std::fmax(alpha * x + beta, 0), 1);
    case kElu: return x >= 0 ? x : alpha * (std::exp(x) - 1);
    case kSoftsign: return x / (1 + std::abs(x));
    case kSoftplus: break;
  }
  // clang-format on
  return std::log(1 + std::exp(x));
}

// One direction of one layer.
class ReferencePass {
 public:
  ReferencePass(const Recurrent& op, const std::vector<Array>& operands, int64_t pass)
      : op_(op),
        weights_(&operands[Recurrent::weight_index(pass, Recurrent::kWeightIh)]),
        direction_(pass % op.directions()),
        hidden_(weights_[Recurrent::kWeightHh].sizes[0] / op.gates()) {}

  void step(const Values& x, Values& h, Values& c) const {
    Values next(hidden_);
    Values reset = h;
    for (int64_t u = 0; u < hidden_ && op_.cell == Recurrent::Cell::kGru; ++u) {
      reset[u] *= gate(0, from_input('r', u, x) + from_state('r', u, h));
    }
    for (int64_t u = 0; u < hidden_; ++u) {
      const auto sum = [&](char name) { return from_input(name, u, x) + from_state(name, u, h); };
      if (op_.cell == Recurrent::Cell::kRnn) {
        next[u] = gate(0, sum('h'));
      } else if (op_.cell == Recurrent::Cell::kGru) {
        const double state = op_.linear_before_reset ? gate(0, sum('r')) * from_state('n', u, h)
                                                     : from_state('n', u, reset);
        const double z = gate(0, sum('z'));
        next[u] = (1 - z) * gate(1, from_input('n', u, x) + state) + z * h[u];
      } else {
        const double i = gate(0, sum('i') + peephole(0, u) * c[u]);
        const double f = op_.input_forget ? 1 - i : gate(0, sum('f') + peephole(2, u) * c[u]);
        c[u] = f * c[u] + i * gate(1, sum('g'));
        next[u] = gate(0, sum('o') + peephole(1, u) * c[u]) * activate(2, c[u]);
      }
    }
    const Array& projection = weights_[Recurrent::kWeightHr];
    for (int64_t u = 0; u < std::ssize(h); ++u) {
      h[u] = projection.present ? dot(projection, {}, u, next) : next[u];
    }
  }

 private:
  static double dot(const Array& matrix, const Array& bias, int64_t row, const Values& vector) {
    Number sum = bias.present ? bias.values[row] : 0;
    const Number* weight = matrix.values.data() + row * vector.size();
    for (const double *at = vector.data(), *end = at + vector.size(); at != end; ++at) {
      sum += *at * *weight++;
    }
    return static_cast<double>(sum);
  }

  int64_t row_of(char name, int64_t unit) const {
    const bool is_onnx = op_.gate_order == Recurrent::GateOrder::kOnnx;
    std::string_view names = "h";
    if (op_.cell == Recurrent::Cell::kGru) names = is_onnx ? "zrn" : "rzn";
    if (op_.cell == Recurrent::Cell::kLstm) names = is_onnx ? "iofg" : "ifgo";
    return static_cast<int64_t>(names.find(name)) * hidden_ + unit;
  }
  double from_input(char name, int64_t unit, const Values& x) const {
    return dot(weights_[Recurrent::kWeightIh], weights_[Recurrent::kBiasIh], row_of(name, unit), x);
  }
  double from_state(char name, int64_t unit, const Values& h) const {
    return dot(weights_[Recurrent::kWeightHh], weights_[Recurrent::kBiasHh], row_of(name, unit), h);
  }
  double peephole(int64_t index, int64_t unit) const {
    const Array& all = weights_[Recurrent::kPeepholes];
    return all.present ? static_cast<double>(all.values[index * hidden_ + unit]) : 0;
  }

  double activate(int64_t index, double x) const {
    if (op_.activations.empty()) {
      const bool is_gate = index == 0 && op_.cell != Recurrent::Cell::kRnn;
      return is_gate ? 1 / (1 + std::exp(-x)) : std::tanh(x);
    }
    const int64_t at = direction_ * op_.activations_per_direction() + index;
    return formula(op_.activations[at], x, op_.alphas.empty() ? 0 : op_.alphas[at],
                   op_.betas.empty() ? 0 : op_.betas[at]);
  }
  double gate(int64_t index, double x) const {
    return activate(index, op_.clip > 0 ? std::clamp(x, -op_.clip, op_.clip) : x);
  }

  const Recurrent& op_;
  const Array* weights_;
  int64_t direction_;
  int64_t hidden_;
};

Values read_row(const Array& array, int64_t outer, int64_t inner) {
  const auto first = array.values.begin() + (outer * array.sizes[1] + inner) * array.sizes[2];
  return {first, first + array.sizes[2]};
}

void write_row(Array& array, int64_t outer, int64_t inner, const Values& values) {
  std::ranges::copy(values, &array.values[(outer * array.sizes[1] + inner) * array.sizes[2]]);
}

// Takes one sequence through one layer. `results` holds the states.
std::vector<Values> run_layer(const Recurrent& op, const std::vector<Array>& operands,
                              int64_t layer, int64_t row, const std::vector<Values>& sequence,
                              std::vector<Array>& results) {
  const int64_t length = std::ssize(sequence);
  std::vector<Values> output(length);
  for (int64_t direction = 0; direction < op.directions(); ++direction) {
    const int64_t pass = layer * op.directions() + direction;
    const ReferencePass cell(op, operands, pass);
    const bool reverse = direction == 1 || op.direction == Recurrent::Direction::kReverse;
    Values h = read_row(results[1], pass, row);
    Values c = read_row(results[2], pass, row);
    for (int64_t i = 0; i < length; ++i) {
      const int64_t time = reverse ? length - 1 - i : i;
      cell.step(sequence[time], h, c);
      output[time].insert(output[time].end(), h.begin(), h.end());
    }
    write_row(results[1], pass, row, h);
    write_row(results[2], pass, row, c);
  }
  return output;
}

}  // namespace

std::vector<Array> recurrent_reference(const Recurrent& op, const std::vector<Array>& operands) {
  const Array& x = operands[Recurrent::kInput];
  const Array& lengths = operands[Recurrent::kLengths];
  const Ints& recurrent = operands[Recurrent::weight_index(0, Recurrent::kWeightHh)].sizes;
  const int64_t batch = x.sizes[op.batch_first ? 0 : 1];
  const int64_t passes = op.layers * op.directions();
  std::vector<Array> results = {{x.dtype, {x.sizes[0], x.sizes[1], op.directions() * recurrent[1]}},
                                {x.dtype, {passes, batch, recurrent[1]}},
                                {x.dtype, {passes, batch, recurrent[0] / op.gates()}}};
  if (operands[Recurrent::kH0].present) results[1] = operands[Recurrent::kH0];
  if (operands[Recurrent::kC0].present) results[2] = operands[Recurrent::kC0];
  for (int64_t row = 0; row < batch; ++row) {
    const int64_t length = lengths.present ? static_cast<int64_t>(lengths.values[row])
                                           : x.sizes[op.batch_first ? 1 : 0];
    std::vector<Values> sequence(length);
    for (int64_t time = 0; time < length; ++time) {
      sequence[time] = op.batch_first ? read_row(x, row, time) : read_row(x, time, row);
    }
    for (int64_t layer = 0; layer < op.layers; ++layer) {
      sequence = run_layer(op, operands, layer, row, sequence, results);
    }
    for (int64_t time = 0; time < length; ++time) {
      write_row(results[0], op.batch_first ? row : time, op.batch_first ? time : row,
                sequence[time]);
    }
  }
  if (op.cell != Recurrent::Cell::kLstm) results.pop_back();
  return results;
}

}  // namespace revenant::cpu
