// Chains of elementwise ops, and what follows a product or a convolution.
#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

using kernels::Fused;

static_assert(ops::Fused::kMaxOperands == Fused::kMaxOperands &&
              ops::Fused::kMaxSteps == Fused::kMaxSteps &&
              ops::Fused::kMaxResults == Fused::kMaxResults);

// Takes a chain whose steps and results are set.
void launch_chain(Context& context, Fused& chain, Views operands, Views results) {
  const std::span<const int64_t> sizes = results[0].sizes;
  chain.operand_count = static_cast<int>(operands.size());
  chain.result_count = static_cast<int>(results.size());
  std::array<View, Fused::kMaxArrays> views;
  std::ranges::copy(operands, views.begin());
  std::ranges::copy(results, views.begin() + Fused::kMaxOperands);
  std::ranges::transform(views, chain.arrays, &View::data);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::array<int64_t, Fused::kMaxArrays> strides{};
    std::ranges::transform(views, strides.begin(), [&](const View& view) {
      return broadcast_stride(view, sizes.size() - 1 - axis);
    });
    add_axis(chain.walk, sizes[axis], strides);
  }
  const auto values = static_cast<size_t>(chain.operand_count) + chain.step_count;
  launch(context, chain.walk.count, chain, values * sizeof(float));
}

ops::UnaryKind kind_of(FusedActivation activation) {
  if (activation == FusedActivation::kRelu) return ops::UnaryKind::kRelu;
  return activation == FusedActivation::kTanh ? ops::UnaryKind::kTanh : ops::UnaryKind::kSigmoid;
}

}  // namespace

void run(const ops::Fused& op, const Call& call) {
  Fused chain{};
  for (const ops::Fused::Step& step : op.steps) {
    Fused::Step& own = chain.steps[chain.step_count++];
    own = {.a = static_cast<uint8_t>(step.a), .b = static_cast<uint8_t>(step.b)};
    if (const auto* unary = step.op.as<ops::Unary>()) {
      own.unary = {unary->kind, unary->alpha, unary->beta};
    } else {
      own.is_binary = true;
      own.binary = step.op.as<ops::Binary>()->kind;
    }
  }
  std::ranges::transform(op.results, chain.results,
                         [](size_t value) { return static_cast<uint8_t>(value); });
  launch_chain(call.context, chain, call.operands, call.results);
}

void finish_result(const Call& call, size_t from_end) {
  const View& bias = call.operands[2];
  const View& out = call.results[0];
  if (call.activation == FusedActivation::kNone && !bias.present) return;
  const kernels::Lines channels =
      bias.present ? lines_of(out, -1 - static_cast<int64_t>(from_end)) : kernels::Lines{1, 1};
  if (call.activation == FusedActivation::kNone) {
    return launch(
        call.context, out.numel(),
        kernels::BatchNorm{channels, array_of(out), array_of(out), {}, array_of(bias), {}, {}, 0});
  }
  const std::array<int64_t, 2> bias_sizes{channels.length, 1};
  const std::array<int64_t, 2> bias_strides{1, 0};
  const std::array<int64_t, 3> sizes{out.numel() / (channels.length * channels.inner),
                                     channels.length, channels.inner};
  const Axes strides = dense_strides(sizes);
  const std::array<View, 2> views{
      {{out.data, sizes, strides}, {bias.data, bias_sizes, bias_strides}}};
  const std::span<const View> operands = std::span(views).first(bias.present ? 2 : 1);
  Fused chain{};
  if (bias.present)
    chain.steps[chain.step_count++] = {
        .a = 0, .b = 1, .is_binary = true, .binary = ops::BinaryKind::kAdd};
  const auto sum = static_cast<uint8_t>(operands.size() + chain.step_count - 1);
  chain.steps[chain.step_count++] = {.a = sum, .unary = {kind_of(call.activation)}};
  chain.results[0] = static_cast<uint8_t>(sum + 1);
  launch_chain(call.context, chain, operands, operands.first(1));
}

}  // namespace revenant::cuda
