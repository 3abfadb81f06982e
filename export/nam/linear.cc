// Linear: an impulse response, which filters each channel alike.
#include <algorithm>

#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"

namespace revenant::nam {

Built build_linear(Network& network, const Signal& input) {
  const Field& config = network.model().config;
  const int64_t taps = config["receptive_field"].count(kReachLimit);
  const int64_t out = config["out_channels"].count_or(1, kChannelLimit);
  const int64_t channels = std::min(input.channels, out);
  config.check(kHistoryLimit, (taps - 1) * channels);

  // The response's first tap meets the newest sample, where a convolution's last one does.
  const std::span<const float> response = network.take(taps);
  const Term weight =
      network.parameter("weight", {1, 1, taps}, std::vector(response.rbegin(), response.rend()));
  const Term bias = config["bias"].flag() ? network.parameter("bias", {1}) : Term();

  // The channels share the filter, so they pass through it as a batch.
  const auto swap_batch = [&](Term x) { return channels == 1 ? x : x.permute({1, 0, 2}); };
  const Term filtered = swap_batch(input.part(0, channels).term)
                            .then(ops::Conv{{.pads = {taps - 1, 0}}}, {weight, bias});
  return {Signal{swap_batch(filtered), channels}.resized(out), 0};
}

}  // namespace revenant::nam
