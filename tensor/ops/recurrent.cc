#include "revenant/tensor/ops/recurrent.h"

#include <array>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using symbolic::require_at_least;
using symbolic::require_equal;

void check_options(const Recurrent& op, size_t operands) {
  if (op.layers < 1 || op.layers > static_cast<int64_t>(operands) ||
      operands > Recurrent::weight_index(op.layers * op.directions(), Recurrent::kWeightIh)) {
    refuse(operands, " operands do not make ", op.layers, " layers");
  }
  const auto count = static_cast<size_t>(op.directions() * op.activations_per_direction());
  const size_t given = op.activations.size();
  if ((given != 0 && given != count) || (!op.alphas.empty() && op.alphas.size() != given) ||
      (!op.betas.empty() && op.betas.size() != given)) {
    refuse("expected ", count, " activations, and as many alphas and betas or none; got ", given,
           ", ", op.alphas.size(), " and ", op.betas.size());
  }
  if (!(op.clip >= 0)) refuse("clip must not be negative, but is ", op.clip);
}

const TensorMeta& matrix(Operands in, int64_t pass, Recurrent::WeightSlot slot,
                         std::string_view name) {
  const size_t index = Recurrent::weight_index(pass, slot);
  if (in[index].rank() != 2) refuse(name, " must be a matrix, but is ", in[index]);
  return in[index];
}

struct StackSizes {
  Dim features;
  Dim hidden;
  Dim out;
  bool projects = false;
};

void check_pass(const Recurrent& op, Operands in, int64_t pass, const StackSizes& stack) {
  const TensorMeta& x = in[Recurrent::kInput];
  const auto index = [&](Recurrent::WeightSlot slot) {
    return Recurrent::weight_index(pass, slot);
  };
  const Dim rows = stack.hidden * op.gates();
  const Dim features = pass < op.directions() ? stack.features : stack.out * op.directions();
  matrix(in, pass, Recurrent::kWeightIh, "weight_ih");
  matrix(in, pass, Recurrent::kWeightHh, "weight_hh");
  check_optional(in, index(Recurrent::kWeightIh), "weight_ih", x, {rows, features});
  check_optional(in, index(Recurrent::kWeightHh), "weight_hh", x, {rows, stack.out});
  check_optional(in, index(Recurrent::kBiasIh), "bias_ih", x, {rows});
  check_optional(in, index(Recurrent::kBiasHh), "bias_hh", x, {rows});
  if (stack.projects)
    check_optional(in, index(Recurrent::kWeightHr), "weight_hr", x, {stack.out, stack.hidden});
  check_optional(in, index(Recurrent::kPeepholes), "the peephole weight", x, {stack.hidden * 3});
}

StackSizes check_weights(const Recurrent& op, Operands in) {
  const TensorMeta& first = matrix(in, 0, Recurrent::kWeightIh, "weight_ih");
  StackSizes stack{.features = first.sizes[1],
                   .hidden = first.sizes[0] / op.gates(),
                   .out = first.sizes[0] / op.gates(),
                   .projects = in.has(Recurrent::weight_index(0, Recurrent::kWeightHr))};
  if (first.dtype != in[0].dtype) refuse("input is ", in[0], ", but the weights are ", first.dtype);
  if (stack.projects) stack.out = matrix(in, 0, Recurrent::kWeightHr, "weight_hr").sizes[0];
  if (!require_at_least(stack.hidden, 1) || !require_at_least(stack.out, 1)) {
    refuse("the hidden size must be positive, but weight_ih is ", first);
  }
  for (int64_t pass = 0; pass < op.layers * op.directions(); ++pass)
    check_pass(op, in, pass, stack);
  return stack;
}

}  // namespace

EnumNames enum_names(Recurrent::Cell /*cell*/) {
  using enum Recurrent::Cell;
  static constexpr auto kNames =
      std::to_array<EnumName>({{kRnn, "rnn"}, {kGru, "gru"}, {kLstm, "lstm"}});
  return kNames;
}

EnumNames enum_names(Recurrent::Direction /*direction*/) {
  using enum Recurrent::Direction;
  static constexpr auto kNames = std::to_array<EnumName>(
      {{kForward, "forward"}, {kReverse, "reverse"}, {kBidirectional, "bidirectional"}});
  return kNames;
}

EnumNames enum_names(Recurrent::GateOrder /*order*/) {
  using enum Recurrent::GateOrder;
  static constexpr auto kNames = std::to_array<EnumName>({{kPyTorch, "pytorch"}, {kOnnx, "onnx"}});
  return kNames;
}

EnumNames enum_names(Recurrent::Activation /*activation*/) {
  using enum Recurrent::Activation;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kSigmoid, "sigmoid"},
      {kTanh, "tanh"},
      {kRelu, "relu"},
      {kAffine, "affine"},
      {kLeakyRelu, "leaky_relu"},
      {kThresholdedRelu, "thresholded_relu"},
      {kScaledTanh, "scaled_tanh"},
      {kHardSigmoid, "hard_sigmoid"},
      {kElu, "elu"},
      {kSoftsign, "softsign"},
      {kSoftplus, "softplus"},
  });
  return kNames;
}

std::string_view Recurrent::label() const { return name_of(cell); }

void Recurrent::check_structure(size_t count, absl::FunctionRef<bool(size_t)> has) const {
  check_options(*this, count);
  const bool projects = has(weight_index(0, kWeightHr));
  if (cell != Cell::kLstm && has(kC0)) refuse("only an LSTM has c0");
  if (cell != Cell::kLstm && projects) refuse("only an LSTM has a projection");
  for (int64_t pass = 0; pass < layers * directions(); ++pass) {
    if (!has(weight_index(pass, kWeightIh))) refuse("weight_ih is missing");
    if (!has(weight_index(pass, kWeightHh))) refuse("weight_hh is missing");
    if (has(weight_index(pass, kWeightHr)) != projects)
      refuse("every layer or none must have weight_hr");
    if (cell != Cell::kLstm && has(weight_index(pass, kPeepholes)))
      refuse("only an LSTM has peepholes");
  }
}

Metas Recurrent::infer(Operands in) const {
  const TensorMeta& x = in[kInput];
  check_float(x);
  check_structure(in.size(), [&](size_t index) { return in.has(index); });
  if (x.rank() != 3) {
    refuse("input must be ", batch_first ? "[batch, time, features]" : "[time, batch, features]",
           ", but is ", x);
  }
  const StackSizes stack = check_weights(*this, in);
  if (!require_equal(x.sizes[2], stack.features)) {
    refuse("input has ", x.sizes[2], " features, but input_size is ", stack.features, " (input is ",
           x, batch_first ? ", batch_first)" : ")");
  }
  const Dim& batch = x.sizes[batch_first ? 0 : 1];
  if (in.has(kLengths)) {
    const TensorMeta& lengths = in[kLengths];
    if (!internal::info_of(lengths.dtype).is_index || lengths.rank() != 1 ||
        !require_equal(lengths.sizes[0], batch)) {
      refuse("lengths is ", lengths, ", but must be int64[", batch, "] (input is ", x, ")");
    }
  }
  Metas results;
  results.reserve(3);
  results.push_back(TensorMeta::dense(x.dtype, {x.sizes[0], x.sizes[1], stack.out * directions()}));
  results.push_back(TensorMeta::dense(x.dtype, {layers * directions(), batch, stack.out}));
  check_optional(in, kH0, "h0", x, results[1].sizes);
  if (cell == Cell::kLstm) {
    results.push_back(TensorMeta::dense(x.dtype, {layers * directions(), batch, stack.hidden}));
    check_optional(in, kC0, "c0", x, results[2].sizes);
  }
  return results;
}

double Recurrent::flops(Operands in, const Metas& /*out*/) const {
  double weights = 0;
  for (size_t i = kFirstWeight; i < in.size(); ++i) {
    if (in.has(i) && in[i].rank() == 2) weights += element_count(in[i]);
  }
  const auto frames = static_cast<double>((in[0].sizes[0] * in[0].sizes[1]).value());
  return 2 * weights * frames;
}

AxisRules Recurrent::axes(Operands in, const Metas& out) const {
  const size_t batch_axis = batch_first ? 0 : 1;
  AxisRule batch = independent_axis(batch_axis, batch_axis);
  for (const size_t state : {kH0, kC0}) {
    if (in.has(state)) batch.operands.push_back({state, 1});
  }
  if (in.has(kLengths)) batch.operands.push_back({kLengths, 0});
  for (size_t state = 1; state < out.size(); ++state) batch.results.push_back({state, 1});

  AxisRule time = independent_axis(1 - batch_axis, 1 - batch_axis);
  time.kind = directions() == 1 ? AxisRule::Kind::kScanned : AxisRule::Kind::kMixed;
  time.window.stride = direction == Direction::kReverse ? -1 : 1;
  return {batch, time, {AxisRule::Kind::kMixed, {{kInput, 2}}, {{0, 2}}}};
}

}  // namespace revenant::ops
