// Calling any forward() or function through one signature. An implementation detail of trace.h.
#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <tuple>
#include <utility>

#include "revenant/nn/module.h"
#include "revenant/nn/recurrent.h"

namespace revenant::internal {

// Outputs that have no name of their own get "".
using Forward = std::function<NamedTensors(const Tensors&)>;

inline NamedTensors named_outputs(const NamedTensors& outputs) { return outputs; }
inline NamedTensors named_outputs(const Tensor& output) { return {{"", output}}; }
inline NamedTensors named_outputs(const nn::RNNOutput& out) {
  return {{"output", out.output}, {"h_n", out.h_n}};
}
inline NamedTensors named_outputs(const nn::LSTMState& out) { return {{"h", out.h}, {"c", out.c}}; }
inline NamedTensors named_outputs(const nn::LSTMOutput& out) {
  return {{"output", out.output}, {"h_n", out.h_n}, {"c_n", out.c_n}};
}
inline NamedTensors named_outputs(const Tensors& outputs) {
  NamedTensors named;
  for (const Tensor& output : outputs) named.emplace_back("", output);
  return named;
}
template <typename Tuple>
  requires requires { std::tuple_size<Tuple>::value; }
NamedTensors named_outputs(const Tuple& outputs) {
  return std::apply([](const auto&... each) { return NamedTensors{{"", each}...}; }, outputs);
}

[[noreturn]] void refuse_input_count(size_t count);

template <size_t>
using TensorArgument = const Tensor&;

// Calls `function` with the inputs as separate arguments, trying each count in turn.
template <typename Function, size_t... kIndices>
NamedTensors call_spread(Function& function, const Tensors& inputs,
                         std::index_sequence<kIndices...> /*indices*/) {
  constexpr size_t kMostArguments = 12;
  if constexpr (std::invocable<Function&, TensorArgument<kIndices>...>) {
    if (inputs.size() == sizeof...(kIndices)) return named_outputs(function(inputs[kIndices]...));
  }
  if constexpr (sizeof...(kIndices) < kMostArguments) {
    return call_spread(function, inputs, std::make_index_sequence<sizeof...(kIndices) + 1>());
  } else {
    refuse_input_count(inputs.size());
  }
}

// A concept stops at its first false term, so a generic function is never tried on a list.
template <typename Function>
concept TakesOnlyAList =
    !std::invocable<Function&, const Tensor&> && std::invocable<Function&, const Tensors&>;

template <typename Function>
NamedTensors call_with(Function& function, const Tensors& inputs) {
  if constexpr (TakesOnlyAList<Function>) {
    return named_outputs(function(inputs));
  } else {
    return call_spread(function, inputs, std::index_sequence<>());
  }
}

template <typename Target>
nn::Module* module_of(Target& target) {
  static_assert(!std::is_const_v<Target> || !std::derived_from<Target, nn::Module>,
                "the module must not be const");
  if constexpr (std::derived_from<Target, nn::Module>) {
    return &target;
  } else {
    return nullptr;
  }
}

// Keeps a reference to `target`.
template <typename Target>
Forward forward_of(Target& target) {
  return [&target](const Tensors& inputs) {
    if constexpr (std::derived_from<Target, nn::Module>) {
      auto method = [&](const auto&... arguments) -> decltype(target.forward(arguments...)) {
        return target.forward(arguments...);
      };
      return call_with(method, inputs);
    } else {
      return call_with(target, inputs);
    }
  };
}

}  // namespace revenant::internal
