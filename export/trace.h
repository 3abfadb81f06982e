// Turning a module or a function into a Program.
#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "revenant/export/forward.h"
#include "revenant/graph/program.h"
#include "revenant/nn/module.h"

namespace revenant {

// One input of a trace.
struct Input {
  // Any size may be a symbol, or an expression of symbols that other sizes name.
  Input(std::string input_name, Shape input_sizes, DType input_dtype = kFloat32,
        Device input_device = kCpu)
      : name(std::move(input_name)),
        sizes(std::move(input_sizes)),
        dtype(input_dtype),
        device(input_device) {}
  Input(std::string input_name, Shape input_sizes, Device input_device)
      : Input(std::move(input_name), std::move(input_sizes), kFloat32, input_device) {}
  // Like `example`, whose values are not read. `dynamic` maps axes to symbols, which take the
  // example's sizes as their examples.
  Input(std::string input_name, const std::same_as<Tensor> auto& example,
        const std::map<int64_t, Dim>& dynamic = {})
      : Input(std::move(input_name), sizes_like(example, dynamic), example.dtype(),
              example.device()) {}

  std::string name;
  Shape sizes;
  DType dtype;
  Device device;

 private:
  static Shape sizes_like(const Tensor& example, const std::map<int64_t, Dim>& dynamic);
};

// For trace().
struct TraceOptions {
  // By default, the fields of a result that has them; otherwise "output", or "output0",
  // "output1"...
  std::vector<std::string> output_names = {};
};

namespace internal {
Program trace(nn::Module* module, const Forward& forward, const std::vector<Input>& inputs,
              const TraceOptions& options);
}

// Runs `target` once on fake inputs, and records what it does. It is a module with a forward(), or
// a function; either takes one tensor for each input, or one Tensors. It may give a tensor,
// Tensors, NamedTensors, a tuple of tensors, or what a recurrent module gives.
//
// A module is left untouched. The program shares its real weights, and takes fake ones later.
// A buffer that forward() updates becomes state, starting from its present value.
template <typename Target>
Program trace(Target&& target, const std::vector<Input>& inputs, const TraceOptions& options = {}) {
  return internal::trace(internal::module_of(target), internal::forward_of(target), inputs,
                         options);
}

// Traces `function`, which uses `module`, so that the module's tensors keep their names.
template <typename Function>
  requires(!std::convertible_to<Function, std::vector<Input>>)
Program trace(nn::Module& module, Function&& function, const std::vector<Input>& inputs,
              const TraceOptions& options = {}) {
  return internal::trace(&module, internal::forward_of(function), inputs, options);
}

}  // namespace revenant
