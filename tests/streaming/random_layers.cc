#include "tests/streaming/random_layers.h"

#include <memory>

#include "revenant/export/control_flow.h"

namespace revenant::test {

Layer RandomLayers::chain(int64_t count, int depth) {
  std::vector<Layer> layers;
  while (std::ssize(layers) < count) layers.push_back(any(depth));
  return [layers](const Tensor& input) {
    Tensor x = input;
    for (const Layer& layer : layers) x = tanh(layer(x));
    return x;
  };
}

Layer RandomLayers::any(int depth) {
  const std::vector<Layer (RandomLayers::*)()> plain = {
      &RandomLayers::sliding,  &RandomLayers::sliding,    &RandomLayers::transposed,
      &RandomLayers::pooling,  &RandomLayers::resampling, &RandomLayers::padding,
      &RandomLayers::slicing,  &RandomLayers::recurrent,  &RandomLayers::running,
      &RandomLayers::spectral, &RandomLayers::folded};
  const auto kind = static_cast<size_t>(between(0, std::ssize(plain) + (depth == 0 ? 1 : -1)));
  if (kind < plain.size()) return (this->*plain[kind])();
  return kind == plain.size() ? branches(depth + 1) : hourglass(depth + 1);
}

Layer RandomLayers::sliding() {
  const int64_t taps = between(1, 5);
  const int64_t dilation = between(0, 1) == 0 ? 1 : between(2, 6);
  const int64_t stride = between(0, 2) == 0 ? between(2, 3) : 1;
  const int64_t margin = between(0, 1) * between(0, (taps - 1) * dilation);
  const int64_t groups = between(0, 2) == 0 ? kChannels : 1;
  const int64_t trimmed = between(0, 1) * margin;
  note("conv", taps, dilation, stride, margin, groups, trimmed);
  return [=, weight = randn({kChannels, kChannels / groups, taps}) / 2](const Tensor& x) {
    const Tensor y = conv(x, weight, {}, {stride, margin, 0, dilation, groups});
    return trimmed > 0 ? slice(y, 2, 0, -trimmed) : y;
  };
}

Layer RandomLayers::transposed() {
  const int64_t taps = between(1, 7);
  const int64_t stride = between(1, 3);
  const int64_t dilation = between(0, 2) == 0 ? between(2, 3) : 1;
  const int64_t margin = between(0, taps / 2);
  const int64_t extra = between(0, stride - 1);
  const int64_t groups = between(0, 2) == 0 ? kChannels : 1;
  note("transposed", taps, stride, dilation, margin, extra, groups);
  return [=, weight = randn({kChannels, kChannels / groups, taps}) / 2,
          bias = randn({kChannels})](const Tensor& x) {
    return conv_transpose(x, weight, bias, {stride, margin, extra, dilation, groups});
  };
}

Layer RandomLayers::pooling() {
  const int64_t taps = between(2, 5);
  const int64_t stride = between(1, 3);
  const int64_t margin = between(0, taps / 2);
  const bool rounds_up = between(0, 1) == 0;
  const int64_t kind = between(0, 2);
  note("pool", taps, stride, margin, rounds_up, kind);
  return [=](const Tensor& x) {
    const PoolOptions options{stride, margin, 1, rounds_up, kind == 1};
    return kind == 0 ? max_pool(x, {taps}, options) : avg_pool(x, {taps}, options);
  };
}

Layer RandomLayers::resampling() {
  const int64_t factor = between(2, 4);
  const int64_t kind = between(0, 4);
  note("resample", factor, kind);
  return [=](const Tensor& x) {
    if (kind == 4) return flatten(expand(unsqueeze(x, 3), {-1, -1, -1, factor}), 2);
    const auto mode = kind % 2 == 0 ? Interpolation::kNearest : Interpolation::kLinear;
    return interpolate(
        x, {.scale_factor = {kind < 2 ? static_cast<double>(factor) : 0.5}, .mode = mode});
  };
}

Layer RandomLayers::padding() {
  const auto mode = static_cast<PadMode>(between(0, 2));
  const int64_t before = between(0, 4);
  const int64_t after = between(0, 4);
  const int64_t multiple = between(0, 2) == 0 ? between(2, 5) : 1;
  note("pad", mode, before, after, multiple);
  return [=](const Tensor& x) {
    return pad(x, {before, after + -x.size(2) % multiple}, mode,
               mode == PadMode::kConstant ? 0.5 : 0);
  };
}

Layer RandomLayers::slicing() {
  const int64_t kind = between(0, 7);
  const int64_t shift = between(1, 3);
  note("slice", kind, shift);
  return [=](const Tensor& x) {
    const Tensor earlier = slice(x, 2, 0, -shift);
    if (kind == 0) return slice(x, 2, shift) - earlier;
    if (kind == 1) return x - cat({zeros({x.size(0), kChannels, shift}), earlier}, 2);
    if (kind == 2) return x + cat({slice(x, 2, shift), slice(x, 2, -shift)}, 2);
    if (kind == 3) return x - unsqueeze(select(x, 2, shift), 2);
    if (kind == 6) return x - slice(x, 2, 0, 1);
    if (kind == 7) {
      return cat(
          {tile(slice(x, 2, 0, 1), {1, 1, shift}), x, expand(slice(x, 2, -1), {-1, -1, shift})}, 2);
    }
    return kind == 4 ? slice(x, 2, shift, kEnd, 2) : earlier;
  };
}

Layer RandomLayers::recurrent() {
  const int64_t kind = between(0, 2);
  note("recurrent", kind);
  const auto gru = std::make_shared<nn::GRU>(kChannels, kChannels);
  const auto lstm =
      std::make_shared<nn::LSTM>(kChannels, kChannels, nn::RecurrentOptions{.num_layers = 2});
  const auto step = [](const Tensors& carried, const Tensors& items) {
    const Tensor next = carried[0] * sigmoid(items[0]) + items[0];
    return LoopValues{{next}, {next}};
  };
  return [=](const Tensor& x) {
    const Tensor steps = movedim(x, 2, 0);
    if (kind == 2)
      return movedim(scan(step, {ones({x.size(0), kChannels})}, {steps}).outputs[0], 0, 2);
    return movedim(kind == 0 ? gru->forward(steps).output : lstm->forward(steps).output, 0, 2);
  };
}

Layer RandomLayers::running() {
  const bool counts_ones = between(0, 1) == 0;
  note("running", counts_ones);
  return [=](const Tensor& x) {
    const Tensor counts =
        counts_ones ? cumsum(ones(x.sizes()), 2) : (arange(x.size(2)) + 1).to(kFloat32);
    return x - cumsum(x, 2) / counts;
  };
}

Layer RandomLayers::spectral() {
  const int64_t hop = between(2, 4);
  const auto mode = static_cast<PadMode>(between(0, 1));
  const bool keeps_length = between(0, 1) == 0;
  note("stft", hop, mode, keeps_length);
  return [=, window = hamming_window(8), gain = rand({5, 1, 1})](const Tensor& x) {
    StftOptions options{.hop_length = hop, .window = window, .pad_mode = mode};
    const Tensor bins = stft(x, 8, options) * gain;
    if (keeps_length) options.length = x.size(2);
    return istft(bins, 8, options);
  };
}

Layer RandomLayers::folded() {
  const bool is_time_first = between(0, 1) == 0;
  note("folded", is_time_first);
  const auto across = std::make_shared<nn::GRU>(
      1, 1, nn::RecurrentOptions{.batch_first = true, .bidirectional = true});
  return [=](const Tensor& x) {
    const Tensor frames = movedim(x, 2, is_time_first ? 0 : 1);
    const Tensor rows = reshape(frames, {-1, kChannels, 1});
    return movedim(reshape(sum(across->forward(rows).output, {2}), frames.sizes()),
                   is_time_first ? 0 : 1, 2);
  };
}

Layer RandomLayers::same_length() {
  const int64_t taps = between(1, 4);
  const int64_t dilation = between(1, 4);
  const int64_t before = between(0, (taps - 1) * dilation);
  note("same", taps, dilation, before);
  return convolution(taps, before, (taps - 1) * dilation - before, dilation);
}

Layer RandomLayers::branches(int depth) {
  note("branches", depth);
  const Layer left = same_length();
  const Layer right = between(0, 1) == 0 ? same_length() : recurrent();
  return [=](const Tensor& x) { return x + left(x) * tanh(right(x)); };
}

// Pads to a multiple, goes down and up again, and crops to the input's length.
Layer RandomLayers::hourglass(int depth) {
  const int64_t stride = between(2, 4);
  note("hourglass", stride);
  const Layer down = convolution(2 * stride, stride, 0, 1, stride);
  const Layer middle = branches(depth);
  return [=, weight = randn({kChannels, kChannels, 2 * stride}) / 3](const Tensor& x) {
    const Tensor low = middle(down(pad(x, {0, -x.size(2) % stride})));
    return x + slice(conv_transpose(low, weight, {}, {.stride = stride}), 2, 0, x.size(2));
  };
}

}  // namespace revenant::test
