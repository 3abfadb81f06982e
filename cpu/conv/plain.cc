#include "revenant/cpu/conv/plain.h"

#include <cmath>

namespace revenant::cpu {
namespace {

using Index = std::array<int64_t, 3>;

double activated(FusedActivation activation, double x) {
  if (activation == FusedActivation::kRelu) return x < 0 ? 0 : x;
  if (activation == FusedActivation::kSigmoid) return 1 / (1 + std::exp(-x));
  return activation == FusedActivation::kTanh ? std::tanh(x) : x;
}

// The input that an output meets through a tap, or -1.
int64_t input_of(const WindowAxis& axis, bool transposed, int64_t output, int64_t tap) {
  int64_t input = axis.origin(output) + tap * axis.dilation;
  if (transposed) {
    input = output + axis.pad - tap * axis.dilation;
    input = input % axis.stride == 0 ? input / axis.stride : -1;
  }
  return input >= 0 && input < axis.in ? input : -1;
}

// One output. `x` and `w` are at the first input channel of its group.
template <typename T>
double sum_window(const ConvGeometry& geometry, bool transposed, const Index& output, const T* x,
                  const T* w) {
  const WindowAxes& axes = geometry.axes;
  double sum = 0;
  for_each_index(all_of(axes, &WindowAxis::taps), [&](const Index& tap) {
    Index input;
    for (size_t i = 0; i < 3; ++i) {
      input[i] = input_of(axes[i], transposed, output[i], tap[i]);
      if (input[i] < 0) return;
    }
    const int64_t x_at = offset_of(axes, &WindowAxis::x_step, input);
    const int64_t w_at = offset_of(axes, &WindowAxis::w_step, tap);
    for (int64_t c = 0; c < geometry.in_channels; ++c) {
      sum += double{x[x_at + c * geometry.x_channel]} * w[w_at + c * geometry.w_in_channel];
    }
  });
  return sum;
}

}  // namespace

template <typename T>
void convolve_plainly(const ConvGeometry& geometry, bool transposed, FusedActivation activation,
                      const ConvTensors<T>& tensors) {
  for (int64_t item = 0; item < geometry.batch; ++item) {
    for (int64_t channel = 0; channel < geometry.groups * geometry.out_channels; ++channel) {
      const int64_t group = channel / geometry.out_channels;
      const T* x = tensors.x + geometry.x_first + item * geometry.x_item +
                   group * geometry.in_channels * geometry.x_channel;
      const int64_t w_at = geometry.w_first + group * geometry.w_group +
                           channel % geometry.out_channels * geometry.w_out_channel;
      // An empty convolution, which reads none, may be given no weights.
      const T* w = tensors.w != nullptr ? tensors.w + w_at : nullptr;
      T* y = tensors.y + geometry.y_first + item * geometry.y_item + channel * geometry.y_channel;
      const double bias = tensors.bias != nullptr ? tensors.bias[channel] : 0;
      for_each_index(all_of(geometry.axes, &WindowAxis::out), [&](const Index& output) {
        y[offset_of(geometry.axes, &WindowAxis::y_step, output)] = static_cast<T>(
            activated(activation, bias + sum_window(geometry, transposed, output, x, w)));
      });
    }
  }
}

template void convolve_plainly(const ConvGeometry&, bool, FusedActivation,
                               const ConvTensors<float>&);
template void convolve_plainly(const ConvGeometry&, bool, FusedActivation,
                               const ConvTensors<double>&);

}  // namespace revenant::cpu
