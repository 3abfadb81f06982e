// WaveNet: arrays of dilated layers, whose skip outputs add up and pass through a head.
#include <optional>

#include "revenant/export/nam/activation.h"
#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"
#include "revenant/export/nam/wavenet_layer.h"

namespace revenant::nam {
namespace {

// What one array hands to the next.
struct Flow {
  Signal residual;
  std::optional<Signal> head;
};

void check_channels(const Field& field, const Signal& signal, std::string_view source) {
  if (field.count(kChannelLimit) != signal.channels)
    field.expected(text(signal.channels, ", the channels of ", source));
}

// A slimmable array holds the weights of its full width, so it is read like any other.
void check_slimming(const Field& method) {
  constexpr std::string_view kKnown = "slice_channels_uniform";
  if (method.is_present() && !method.string().empty() && method.string() != kKnown)
    method.expected(quote(kKnown), ErrorKind::kUnsupported);
}

ConvOptions array_head(const Field& array) {
  const Field head = array["head"];
  if (!head.is_present())
    return {.out = array["head_size"].count(kChannelLimit), .bias = array["head_bias"].flag()};
  return {.out = head["out_channels"].count(kChannelLimit),
          .kernel = head["kernel_size"].count(kReachLimit),
          .dilation = head["head_dilation"].count_or(1, kReachLimit),
          .bias = head["bias"].flag()};
}

Flow layer_array(Network& network, const Field& array, const std::string& name, const Flow& in,
                 const Signal& condition) {
  check_channels(array["input_size"], in.residual, in.head ? "the array before" : "the input");
  check_channels(array["condition_size"], condition, "the condition");
  check_slimming(array["slimmable"]["method"]);

  Signal x = network.conv(name + ".rechannel", in.residual,
                          {.out = array["channels"].count(kChannelLimit), .bias = false});
  std::optional<Signal> sum = in.head;
  const size_t layers = array["dilations"].items(kLayerLimit).size();
  for (size_t i = 0; i < layers; ++i) {
    const auto [residual, skip] =
        wavenet_layer(network, {array, i, text(name, ".layers.", i)}, x, condition);
    if (sum && sum->channels != skip.channels) {
      array.reject(text("expected layers that give the head ", sum->channels,
                        " channels, as the array before does, but they give it ", skip.channels));
    }
    x = residual;
    sum = sum ? Signal{sum->term + skip.term, skip.channels} : skip;
  }
  return {x, network.conv(name + ".head", *sum, array_head(array))};
}

// The convolutions after all arrays.
std::vector<Conv> read_head(Network& network, const Field& head, const Signal& input) {
  if (!head.is_present()) return {};
  if (head["in_channels"].is_present())
    check_channels(head["in_channels"], input, "the last array's head");
  const std::vector<Field> kernels = head["kernel_sizes"].items(kLayerLimit);
  std::vector<Conv> convs;
  for (size_t i = 0; i < kernels.size(); ++i) {
    network.count_layer();
    const Field out = head[i + 1 < kernels.size() ? "channels" : "out_channels"];
    convs.push_back(network.read_conv(
        text("head.", i), convs.empty() ? input.channels : convs.back().out,
        {.out = out.count(kChannelLimit), .kernel = kernels[i].count(kReachLimit)}));
  }
  return convs;
}

}  // namespace

Built build_wavenet(Network& network, const Signal& input) {
  const Field& config = network.model().config;
  const Built condition = config["condition_dsp"].is_present()
                              ? network.nested("condition_dsp", input)
                              : Built{.output = input, .warm_up = 1};

  Flow flow{input, std::nullopt};
  const std::vector<Field> arrays = config["layers"].items(kLayerLimit);
  for (size_t i = 0; i < arrays.size(); ++i)
    flow = layer_array(network, arrays[i], text("arrays.", i), flow, condition.output);

  // The scale acts before the head, but it is the last weight. The config's copy of it is unused.
  const std::vector<Conv> head = read_head(network, config["head"], *flow.head);
  network.set_origin("head");
  Signal output{flow.head->term * network.parameter("head_scale", {}), flow.head->channels};
  for (const Conv& conv : head)
    output = conv(activate(network, config["head"]["activation"], output));
  return {output, condition.warm_up + network.reach()};
}

}  // namespace revenant::nam
