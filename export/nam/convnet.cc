// ConvNet: blocks of a dilated convolution, a batch norm and an activation, and a linear head.
#include "revenant/export/nam/activation.h"
#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"
#include "revenant/tensor/ops/normalization.h"

namespace revenant::nam {
namespace {

Signal batch_norm(Network& network, const std::string& name, const Signal& x) {
  const Term mean = network.parameter(name + ".running_mean", {x.channels});
  const Term variance = network.parameter(name + ".running_var", {x.channels});
  const Term weight = network.parameter(name + ".weight", {x.channels});
  const Term bias = network.parameter(name + ".bias", {x.channels});
  const std::span<const float> eps = network.take(1);
  if (eps.empty()) return x;  // The file has too few weights, which Network::build reports.
  network.set_origin(name);
  return {x.term.then(ops::BatchNorm{eps[0]}, {weight, bias, mean, variance}), x.channels};
}

}  // namespace

Built build_convnet(Network& network, const Signal& input) {
  const Field& config = network.model().config;
  const int64_t channels = config["channels"].count(kChannelLimit);
  const bool normalizes = config["batchnorm"].flag();
  const std::vector<Field> dilations = config["dilations"].items(kLayerLimit);
  Signal x = input;
  for (size_t i = 0; i < dilations.size(); ++i) {
    x = network.conv(text("blocks.", i, ".conv"), x,
                     {.out = channels,
                      .kernel = 2,
                      .dilation = dilations[i].count(kReachLimit),
                      .bias = !normalizes,
                      .groups = config["groups"]});
    if (normalizes) x = batch_norm(network, text("blocks.", i, ".batchnorm"), x);
    x = activate(network, config["activation"], x);
  }
  x = network.conv("head", x, {.out = config["out_channels"].count_or(1, kChannelLimit)});
  return {x, 1 + network.reach()};
}

}  // namespace revenant::nam
