// What ONNX Runtime's optimiser writes. Each is taken apart, and plans fuse the parts again.
#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/normalization.h"

namespace revenant::onnx {
namespace {

using enum ops::UnaryKind;
using enum ops::ReduceKind;

Term activated(NodeReader& node, Term x, const std::vector<double>& parameters) {
  const auto* found = node.find<std::string>("activation");
  const std::string name = found != nullptr ? *found : "";
  const auto parameter = [&](size_t index) {
    if (index >= parameters.size()) bad_format("activation ", quote(name), " lacks a parameter");
    return parameters[index];
  };
  if (name.empty()) return x;
  for (const std::string_view plain : {"Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"}) {
    if (name == plain) return {&node, node.convert_as(plain, {x.id})[0]};
  }
  if (name == "LeakyRelu") return x.then(ops::Unary{kLeakyRelu, parameter(0)});
  if (name == "Elu") return x.then(ops::Unary{kElu, parameter(0)});
  if (name == "HardSigmoid") return x.then(ops::Unary{kHardSigmoid, parameter(0), parameter(1)});
  if (name == "Selu") return x.then(ops::Unary{kElu, parameter(0)}) * parameter(1);
  if (name == "ThresholdedRelu") return (x > parameter(0)).choose(x, 0);
  if (name == "Clip") return x.clamp(parameter(0), parameter(1));
  fail(ErrorKind::kUnsupported, "activation ", quote(name));
}

Term plus_optional(Term x, Term term) { return term.is_present() ? x + term : x; }

ValueIds fused_conv(NodeReader& node) {
  const Term y{&node,
               node.convert_as("Conv", {node.input(0), node.input(1), node.optional_input(2)})[0]};
  const auto* parameters = node.find<std::vector<double>>("activation_params");
  return {activated(node, plus_optional(y, node.optional_term(3)),
                    parameters != nullptr ? *parameters : std::vector<double>())
              .id};
}

ValueIds fused_gemm(NodeReader& node) {
  const Term y{&node,
               node.convert_as("Gemm", {node.input(0), node.input(1), node.optional_input(2)})[0]};
  std::vector<double> parameters;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const auto* value = node.find<double>(name)) parameters.push_back(*value);
  }
  return {activated(node, y, parameters).id};
}

ValueIds fused_matmul(NodeReader& node) {
  const auto factor = [&](size_t index, const std::string& letter) {
    const Term x =
        node.flag("transBatch" + letter) ? node.term(index).move_axis(0, -2) : node.term(index);
    return node.flag("trans" + letter) ? x.move_axis(-1, -2) : x;
  };
  const Term y = factor(0, "A").matmul(factor(1, "B"));
  const double alpha = node.real("alpha", 1);
  return {(alpha == 1 ? y : y * alpha).id};
}

template <ops::UnaryKind kKind>
ValueIds biased_gelu(NodeReader& node) {
  return {plus_optional(node.term(0), node.optional_term(1)).apply(kKind).id};
}

ValueIds quick_gelu(NodeReader& node) {
  const Term x = node.term(0);
  const double alpha = node.real("alpha", 1.702F);
  return {(alpha == 1 ? x.apply(kSilu) : x * (x * alpha).apply(kSigmoid)).id};
}

// Gives the result, the mean, the inverse deviation, and the sum that was normalised.
template <bool kCentres>
ValueIds skip_layer_norm(NodeReader& node) {
  const Term sum = plus_optional(node.term(0) + node.term(1), node.optional_term(kCentres ? 4 : 3));
  const double epsilon = node.real("epsilon", 1e-12F);
  const Term mean = sum.reduce(kMean, {-1}, true);
  const Term centred = kCentres ? sum - mean : sum;
  const Term inverse = 1 / ((centred * centred).reduce(kMean, {-1}, true) + epsilon).apply(kSqrt);
  for (const size_t statistic : {1, 2}) node.set_output_dtype(statistic, kFloat32);
  const Term y = kCentres
                     ? sum.then(ops::LayerNorm{-1, epsilon}, {node.term(2), node.optional_term(3)})
                     : sum * inverse * node.term(2);
  return {y.id, mean.id, inverse.id, sum.id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"com.microsoft.BiasGelu", biased_gelu<kGelu>},
    {"com.microsoft.FastGelu", biased_gelu<kGeluTanh>},
    {"com.microsoft.FusedConv", fused_conv},
    {"com.microsoft.FusedGemm", fused_gemm},
    {"com.microsoft.FusedMatMul", fused_matmul},
    {"com.microsoft.Gelu", biased_gelu<kGelu>},
    {"com.microsoft.QuickGelu", quick_gelu},
    {"com.microsoft.SkipLayerNormalization", skip_layer_norm<true>},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_layer_norm<false>},
});

}  // namespace

Operators fused_operators() { return kOperators; }

}  // namespace revenant::onnx
