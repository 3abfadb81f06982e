#include "tests/streaming/streams.h"

#include <cmath>

namespace revenant::test {

Tensors streamed(Session& session, const StreamingInfo& info, const Tensors& inputs,
                 const std::function<int64_t()>& next_block) {
  std::vector<Tensors> parts(info.output_axes.size());
  const auto keep = [&](const Tensors& outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(outputs[i]);
  };
  const int64_t length = inputs[0].size(info.input_axes[0].value()).value();
  for (int64_t start = 0; start < length;) {
    const int64_t end = std::min(length, start + next_block());
    Tensors block = inputs;
    for (size_t i = 0; i < block.size(); ++i) {
      if (const std::optional<int64_t>& axis = info.input_axes[i])
        block[i] = slice(block[i], *axis, start, end);
    }
    keep(session.run(block));
    start = end;
  }
  keep(session.finish());
  Tensors joined;
  for (size_t i = 0; i < parts.size(); ++i)
    joined.push_back(cat(parts[i], info.output_axes[i].value_or(0)));
  return joined;
}

Tensors streamed(const Program& program, const Tensors& inputs, int64_t block) {
  Session session{Model(program)};
  return streamed(session, streaming_info(program).value(), inputs, [&] { return block; });
}

Layer convolution(int64_t taps, int64_t before, int64_t after, int64_t dilation, int64_t stride) {
  return [=, weight = randn({kChannels, kChannels, taps}) / std::sqrt(kChannels * taps),
          bias = randn({kChannels})](const Tensor& x) {
    return conv(pad(x, {before, after}), weight, bias, {.stride = stride, .dilation = dilation});
  };
}

}  // namespace revenant::test
