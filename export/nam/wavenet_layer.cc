#include "revenant/export/nam/wavenet_layer.h"

#include <array>
#include <optional>

#include "revenant/export/nam/activation.h"
#include "revenant/export/nam/limits.h"

namespace revenant::nam {
namespace {

enum class Gating : uint8_t { kNone, kGated, kBlended };

struct GatingName {
  std::string_view name;
  Gating gating;
};

constexpr auto kGatings = std::to_array<GatingName>(
    {{"none", Gating::kNone}, {"gated", Gating::kGated}, {"blended", Gating::kBlended}});

// Feature-wise linear modulation: the condition gives each channel a scale, and perhaps a shift.
struct Film {
  Term scale;
  Term shift;

  Signal operator()(const Signal& x) const {
    const Term scaled = scale.is_present() ? x.term * scale : x.term;
    return {shift.is_present() ? scaled + shift : scaled, x.channels};
  }
};

// The setting of a layer that is in the array's field `key`.
Field setting(const LayerPlace& place, std::string_view key) {
  return place.array[key].for_layer(place.index, place.array["dilations"].size());
}

int64_t kernel_size(const LayerPlace& place) {
  const Field each = place.array["kernel_sizes"];
  const Field all = place.array["kernel_size"];
  if (each.is_present() && all.is_present())
    place.array.reject("expected kernel_size or kernel_sizes, but found both");
  return (each.is_present() ? setting(place, "kernel_sizes") : all).count(kReachLimit);
}

Gating gating_of(const LayerPlace& place) {
  if (place.array["gating_mode"].is_present())
    return setting(place, "gating_mode").one_of(kGatings).gating;
  return place.array["gated"].flag_or(false) ? Gating::kGated : Gating::kNone;
}

// The FiLM in the array's field `key`, for a signal of that many channels, or for one that the
// layer does not have. An inactive one changes nothing.
Film read_film(Network& network, const LayerPlace& place, std::string_view key,
               const Signal& condition, std::optional<int64_t> channels) {
  const Field film = place.array[key];
  const bool is_off = !film.is_present() || (film.is<bool>() && !film.flag());
  if (is_off || !film["active"].flag_or(true)) return {};
  if (!channels) film.reject("it is active, but the convolution that it follows is not");
  const bool shifts = film["shift"].flag_or(true);
  const Signal both = network.conv(text(place.name, '.', key), condition,
                                   {.out = *channels * (shifts ? 2 : 1), .groups = film["groups"]});
  return {both.part(0, *channels).term, shifts ? both.part(*channels, *channels).term : Term()};
}

// With gating, the second half of `z`'s channels controls the first.
Signal gate(Network& network, const LayerPlace& place, Gating gating, const Signal& z) {
  const Field activation = setting(place, "activation");
  if (gating == Gating::kNone) return activate(network, activation, z);

  const int64_t half = z.channels / 2;
  const Signal plain = z.part(0, half);
  const Signal control = z.part(half, half);
  const Field secondary = setting(place, "secondary_activation");
  const Term amount = secondary.is_present() ? activate(network, secondary, control).term
                                             : control.term.apply(ops::UnaryKind::kSigmoid);
  const Term gated = activate(network, activation, plain).term * amount;
  return {gating == Gating::kGated ? gated : gated + (1 - amount) * plain.term, half};
}

}  // namespace

LayerOutputs wavenet_layer(Network& network, const LayerPlace& place, const Signal& x,
                           const Signal& condition) {
  network.count_layer();
  const Field& array = place.array;
  const auto named = [&](std::string_view part) { return text(place.name, '.', part); };
  const Gating gating = gating_of(place);
  const int64_t bottleneck = array["bottleneck"].count_or(x.channels, kChannelLimit);
  const int64_t width = gating == Gating::kNone ? bottleneck : 2 * bottleneck;

  // The file has the convolutions' weights first, though some FiLMs act before them.
  const Conv conv = network.read_conv(named("conv"), x.channels,
                                      {.out = width,
                                       .kernel = kernel_size(place),
                                       .dilation = setting(place, "dilations").count(kReachLimit),
                                       .groups = array["groups_input"]});
  const Conv mixin =
      network.read_conv(named("input_mixin"), condition.channels,
                        {.out = width, .bias = false, .groups = array["groups_input_mixin"]});
  std::optional<Conv> layer1x1;
  if (const Field options = array["layer1x1"]; options["active"].flag_or(true)) {
    layer1x1 = network.read_conv(named("layer1x1"), bottleneck,
                                 {.out = x.channels, .groups = options["groups"]});
  }
  std::optional<Conv> head1x1;
  if (const Field options = array["head1x1"]; options.is_present() && options["active"].flag()) {
    head1x1 = network.read_conv(
        named("head1x1"), bottleneck,
        {.out = options["out_channels"].count(kChannelLimit), .groups = options["groups"]});
  }

  const auto film = [&](std::string_view key, std::optional<int64_t> channels) {
    return read_film(network, place, key, condition, channels);
  };
  const auto channels_of = [](const std::optional<Conv>& part) {
    return part ? std::optional(part->out) : std::nullopt;
  };
  const Film before_conv = film("conv_pre_film", x.channels);
  const Film after_conv = film("conv_post_film", width);
  const Film before_mixin = film("input_mixin_pre_film", condition.channels);
  const Film after_mixin = film("input_mixin_post_film", width);
  const Film before_activation = film("activation_pre_film", width);
  const Film after_activation = film("activation_post_film", bottleneck);
  const Film after_layer1x1 = film("layer1x1_post_film", channels_of(layer1x1));
  const Film after_head1x1 = film("head1x1_post_film", channels_of(head1x1));

  network.set_origin(place.name);
  const Signal filtered = after_conv(conv(before_conv(x)));
  const Signal mixed = after_mixin(mixin(before_mixin(condition)));
  const Signal sum = before_activation({filtered.term + mixed.term, width});
  const Signal z = after_activation(gate(network, place, gating, sum));

  LayerOutputs outputs{.residual = x, .skip = head1x1 ? after_head1x1((*head1x1)(z)) : z};
  if (layer1x1) {
    // NeuralAmpModelerCore applies this FiLM only in a blended layer, so players sound that way.
    const Signal step = (*layer1x1)(z);
    outputs.residual.term =
        x.term + (gating == Gating::kBlended ? after_layer1x1(step) : step).term;
  }
  return outputs;
}

}  // namespace revenant::nam
