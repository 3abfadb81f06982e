// How ONNX's attributes spell the values of the ops' enums, for import and export. Internal.
#pragma once

#include <array>
#include <optional>

#include "revenant/tensor/enum_names.h"
#include "revenant/tensor/ops/kinds.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::onnx {

inline constexpr auto kPadModes = std::to_array<EnumName>({
    {ops::Pad::Mode::kConstant, "constant"},
    {ops::Pad::Mode::kReflect, "reflect"},
    {ops::Pad::Mode::kEdge, "edge"},
    {ops::Pad::Mode::kWrap, "wrap"},
});

inline constexpr auto kScatterReductions = std::to_array<EnumName>({
    {ops::ScatterReduction::kReplace, "none"},
    {ops::ScatterReduction::kAdd, "add"},
    {ops::ScatterReduction::kMul, "mul"},
    {ops::ScatterReduction::kMax, "max"},
    {ops::ScatterReduction::kMin, "min"},
});

inline constexpr auto kDirections = std::to_array<EnumName>({
    {ops::Recurrent::Direction::kForward, "forward"},
    {ops::Recurrent::Direction::kReverse, "reverse"},
    {ops::Recurrent::Direction::kBidirectional, "bidirectional"},
});

inline constexpr auto kActivations = std::to_array<EnumName>({
    {ops::RecurrentActivation::kSigmoid, "Sigmoid"},
    {ops::RecurrentActivation::kTanh, "Tanh"},
    {ops::RecurrentActivation::kRelu, "Relu"},
    {ops::RecurrentActivation::kAffine, "Affine"},
    {ops::RecurrentActivation::kLeakyRelu, "LeakyRelu"},
    {ops::RecurrentActivation::kThresholdedRelu, "ThresholdedRelu"},
    {ops::RecurrentActivation::kScaledTanh, "ScaledTanh"},
    {ops::RecurrentActivation::kHardSigmoid, "HardSigmoid"},
    {ops::RecurrentActivation::kElu, "Elu"},
    {ops::RecurrentActivation::kSoftsign, "Softsign"},
    {ops::RecurrentActivation::kSoftplus, "Softplus"},
});

// The defaults of an activation's parameters; nothing for a parameter that it does not take.
struct ActivationDefaults {
  std::optional<double> alpha = std::nullopt;
  std::optional<double> beta = std::nullopt;
};

constexpr ActivationDefaults defaults_of(ops::RecurrentActivation activation) {
  using enum ops::RecurrentActivation;
  switch (activation) {
    case kAffine:
      return {1, 0};
    case kLeakyRelu:
      return {0.01F};
    case kThresholdedRelu:
    case kElu:
      return {1};
    case kScaledTanh:
      return {1, 1};
    case kHardSigmoid:
      return {0.2F, 0.5};
    case kSigmoid:
    case kTanh:
    case kRelu:
    case kSoftsign:
    case kSoftplus:
      break;
  }
  return {};
}

}  // namespace revenant::onnx
