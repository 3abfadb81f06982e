// The activation functions of ONNX's recurrent operators. Internal.
#pragma once

#include <array>
#include <optional>
#include <string_view>

namespace revenant::onnx {

struct ActivationDef {
  std::string_view name;
  // The defaults of the parameters that it has.
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

// In the order of ops::Recurrent::Activation.
inline constexpr auto kActivations = std::to_array<ActivationDef>({
    {"Sigmoid"},
    {"Tanh"},
    {"Relu"},
    {"Affine", 1, 0},
    {"LeakyRelu", 0.01F},
    {"ThresholdedRelu", 1},
    {"ScaledTanh", 1, 1},
    {"HardSigmoid", 0.2F, 0.5},
    {"Elu", 1},
    {"Softsign"},
    {"Softplus"},
});

}  // namespace revenant::onnx
