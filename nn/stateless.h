// Layers without weights.
#pragma once

#include <cstdint>
#include <functional>
#include <utility>

#include "revenant/nn/module.h"
#include "revenant/tensor/functions.h"

namespace revenant::nn {

// Any function of one tensor, as a layer.
class Lambda : public Layer {
 public:
  explicit Lambda(std::function<Tensor(const Tensor&)> function) : function_(std::move(function)) {}
  Tensor forward(const Tensor& input) override { return function_(input); }

 private:
  std::function<Tensor(const Tensor&)> function_;
};

// Internal: use the names below.
template <Tensor (*kFunction)(const Tensor&)>
class Activation : public Layer {
 public:
  Tensor forward(const Tensor& input) override { return kFunction(input); }
};
// Each of these, and of the structs below, applies the function of its name.
using ReLU = Activation<relu>;
using Sigmoid = Activation<sigmoid>;
using Tanh = Activation<tanh>;
using SiLU = Activation<silu>;
using Softplus = Activation<softplus>;
using Hardsigmoid = Activation<hardsigmoid>;
using Hardswish = Activation<hardswish>;

// Gives its input.
struct Identity : Layer {
  Tensor forward(const Tensor& input) override { return input; }
};

// No effect: this is inference. It keeps the positions of a Sequential's other layers.
struct Dropout : Identity {
  explicit Dropout(double /*p*/ = 0.5) {}
};

struct LeakyReLU : Lambda {
  explicit LeakyReLU(double negative_slope = 0.01)
      : Lambda([=](const Tensor& x) { return leaky_relu(x, negative_slope); }) {}
};

struct ELU : Lambda {
  explicit ELU(double alpha = 1) : Lambda([=](const Tensor& x) { return elu(x, alpha); }) {}
};

struct GELU : Lambda {
  explicit GELU(GeluApproximation approximate = GeluApproximation::kNone)
      : Lambda([=](const Tensor& x) { return gelu(x, approximate); }) {}
};

struct Softmax : Lambda {
  explicit Softmax(int64_t axis) : Lambda([=](const Tensor& x) { return softmax(x, axis); }) {}
};

struct LogSoftmax : Lambda {
  explicit LogSoftmax(int64_t axis)
      : Lambda([=](const Tensor& x) { return log_softmax(x, axis); }) {}
};

struct Flatten : Lambda {
  explicit Flatten(int64_t first = 1, int64_t last = -1)
      : Lambda([=](const Tensor& x) { return flatten(x, first, last); }) {}
};

// Internal: use the names below.
template <size_t kAxes, auto kPool>
struct Pooling : Lambda {
  explicit Pooling(const PerAxis& kernel_size, const PoolOptions& options = {})
      : Lambda([options, kernel = ::revenant::internal::PerAxisAccess::expand(kernel_size, kAxes)](
                   const Tensor& x) { return kPool(x, kernel, options); }) {}
};
// Each takes a kernel size and PoolOptions.
using MaxPool1d = Pooling<1, max_pool>;
using MaxPool2d = Pooling<2, max_pool>;
using AvgPool1d = Pooling<1, avg_pool>;
using AvgPool2d = Pooling<2, avg_pool>;

// Internal: use the names below.
template <size_t kAxes, auto kPool>
struct AdaptivePooling : Lambda {
  explicit AdaptivePooling(const PerAxis& output_size)
      : Lambda([sizes = ::revenant::internal::PerAxisAccess::expand(output_size, kAxes)](
                   const Tensor& x) { return kPool(x, sizes); }) {}
};
// Each takes its output's size.
using AdaptiveMaxPool1d = AdaptivePooling<1, adaptive_max_pool>;
using AdaptiveMaxPool2d = AdaptivePooling<2, adaptive_max_pool>;
using AdaptiveAvgPool1d = AdaptivePooling<1, adaptive_avg_pool>;
using AdaptiveAvgPool2d = AdaptivePooling<2, adaptive_avg_pool>;

// Applies interpolate().
struct Upsample : Lambda {
  explicit Upsample(const InterpolateOptions& options)
      : Lambda([=](const Tensor& x) { return interpolate(x, options); }) {}
};

}  // namespace revenant::nn
