#include "revenant/tests/export/nam/amps.h"

#include <algorithm>

#include "revenant/base/text.h"

namespace revenant::nam_test {
namespace {

constexpr std::string_view kFilms[] = {"conv_pre",         "conv_post",      "input_mixin_pre",
                                       "input_mixin_post", "activation_pre", "activation_post",
                                       "layer1x1_post",    "head1x1_post"};

// A WaveNet of one array, with 4 channels and a warm-up of 7, and these options besides.
Amp wavenet(const std::string& name, const std::string& options, int condition = 1,
            const std::string& activation = R"("Tanh")") {
  return {name, "WaveNet",
          text(R"("head": null, "head_scale": 0.02, "layers": [{"input_size": 1, "channels": 4, )",
               R"("condition_size": )", condition, R"(, "kernel_size": 3, "dilations": [1, 2], )",
               R"("head_size": 1, "head_bias": true, "activation": )", activation,
               options.empty() ? "" : ", ", options, "}]"),
          7};
}

Amp conditioned(Amp outer, const Amp& condition) {
  outer.warm_up += condition.warm_up - 1;
  outer.inner = {condition};
  return outer;
}

void add_wavenets(std::vector<Amp>& all) {
  all.push_back(wavenet("plain", R"("gated": false)"));
  all.push_back({"two_arrays", "WaveNet", R"("head_scale": 1, "layers": [
      {"input_size": 1, "condition_size": 1, "channels": 4, "kernel_size": 3, "dilations": [1, 2, 4],
       "activation": "Tanh", "gated": false, "head_size": 2, "head_bias": false},
      {"input_size": 4, "condition_size": 1, "channels": 2, "kernel_size": 2, "dilations": [8],
       "activation": "ReLU", "gated": true, "head_size": 1, "head_bias": true}])",
                 23});
  all.push_back({"per_layer", "WaveNet", R"("head_scale": 1, "layers": [
      {"input_size": 1, "condition_size": 1, "channels": 3, "bottleneck": 2,
       "kernel_sizes": [4, 1, 2], "dilations": [3, 5, 7], "slimmable": null,
       "activation": ["SiLU", {"type": "LeakyReLU", "negative_slope": 0.2}, "Tanh"],
       "gating_mode": ["none", "gated", "blended"],
       "secondary_activation": [null, "Softsign", {"type": "Hardtanh"}],
       "head": {"out_channels": 1, "kernel_size": 3, "head_dilation": 2, "bias": true}}])",
                 21});
  all.push_back({"stereo_with_head", "WaveNet", R"("head_scale": 1, "in_channels": 2, "layers": [
      {"input_size": 2, "condition_size": 2, "channels": 3, "kernel_size": 2, "dilations": [1],
       "activation": "Tanh", "head": {"out_channels": 2, "kernel_size": 1, "bias": false}}],
      "head": {"in_channels": 2, "channels": 4, "out_channels": 3, "kernel_sizes": [3, 1, 2],
               "activation": "Softsign"})",
                 5});
  all.push_back(wavenet("gated", R"("gating_mode": "gated", "bottleneck": 3)"));
  all.push_back(wavenet("blended", R"("gating_mode": "blended", "secondary_activation": "ReLU")"));
  all.push_back(wavenet("no_layer1x1", R"("layer1x1": {"active": false, "groups": 1})"));
  all.push_back(wavenet("idle_options", R"("conv_pre_film": false, "secondary_activation": "",
      "conv_post_film": {"active": false}, "gating_mode": "none", "gated": true,
      "head1x1": {"active": false, "out_channels": 1, "groups": 1})"));
  all.push_back(wavenet("slimmable", R"("slimmable": {"method": "slice_channels_uniform",
      "kwargs": {"allowed_channels": [2, 4]}})"));
}

void add_activations(std::vector<Amp>& all) {
  for (const char* name : {"Hardtanh", "Fasttanh", "ReLU", "LeakyReLU", "PReLU", "Sigmoid", "SiLU",
                           "Hardswish", "LeakyHardtanh", "LeakyHardTanh", "Softsign"})
    all.push_back(wavenet(name, "", 1, text('"', name, '"')));
  all.push_back(wavenet("one_slope", "", 1, R"({"type": "PReLU", "negative_slope": 0.3})"));
  all.push_back(
      wavenet("slopes", "", 1, R"({"type": "PReLU", "negative_slopes": [0.1, 0.5, -1, 2]})"));
  all.push_back(wavenet("leaky_bounds", "", 1, R"({"type": "LeakyHardtanh", "min_val": -0.2,
      "max_val": 0.4, "min_slope": 0.3, "max_slope": 0.1})"));
}

void add_films(std::vector<Amp>& all, const Amp& two_channels) {
  const std::string head1x1 = R"("head1x1": {"active": true, "out_channels": 6, "groups": 2})";
  std::string every = text(head1x1, R"(, "bottleneck": 2, "groups_input": 2,
      "groups_input_mixin": 2, "layer1x1": {"active": true, "groups": 2})");
  bool shift = false;
  for (const std::string_view film : kFilms) {
    all.push_back(wavenet(text(film, "_film"), text(head1x1, R"(, "gating_mode": "blended", ")",
                                                    film, R"(_film": {})")));
    shift = !shift;
    every += text(", \"", film, R"(_film": {"active": true, "groups": 2, "shift": )", shift, "}");
  }
  for (const char* mode : {"none", "gated", "blended"}) {
    const std::string options = text(every, R"(, "gating_mode": ")", mode, '"');
    all.push_back(conditioned(wavenet(text("every_film_", mode), options, 2), two_channels));
  }
}

std::vector<Amp> make_amps() {
  const Amp lstm{"lstm", "LSTM", R"("num_layers": 1, "input_size": 1, "hidden_size": 3)", 50};
  const Amp linear{"linear", "Linear", R"("receptive_field": 9, "bias": true)", 0};
  const Amp wide{"two_outputs", "WaveNet", R"("head_scale": 1, "layers": [
      {"input_size": 1, "condition_size": 1, "channels": 2, "kernel_size": 2, "dilations": [3],
       "activation": "Tanh", "head_size": 2, "head_bias": true}])",
                 4};
  std::vector<Amp> all = {
      lstm,
      linear,
      wide,
      {"deep_lstm", "LSTM", R"("num_layers": 3, "input_size": 2, "hidden_size": 4,
          "in_channels": 2, "out_channels": 3)",
       50},
      {"empty_lstm", "LSTM", R"("num_layers": 0, "input_size": 1, "hidden_size": 2,
          "out_channels": 2)"},
      {"one_tap", "Linear", R"("receptive_field": 1, "bias": false)"},
      {"linear_to_more", "Linear", R"("receptive_field": 4, "bias": true, "in_channels": 2,
          "out_channels": 3, "implementation": "fft")"},
      {"linear_to_fewer", "Linear", R"("receptive_field": 4, "bias": false, "in_channels": 2)"},
      {"convnet", "ConvNet", R"("channels": 3, "dilations": [1, 2, 4], "batchnorm": false,
          "activation": "Tanh")",
       8},
      {"normalized_convnet", "ConvNet", R"("channels": 4, "dilations": [1, 5], "batchnorm": true,
          "activation": {"type": "LeakyReLU"}, "groups": 2, "in_channels": 2, "out_channels": 2)",
       7},
      wavenet("depthwise", R"("groups_input": 4, "layer1x1": {"active": true, "groups": 4})"),
      conditioned(wavenet("lstm_condition", ""), lstm),
      conditioned(wavenet("linear_condition", ""), linear),
      {"container", "SlimmableContainer", "", 7, {lstm, wavenet("large", "")}},
  };
  add_wavenets(all);
  add_activations(all);
  add_films(all, wide);
  return all;
}

}  // namespace

const std::vector<Amp>& amps() {
  static const std::vector<Amp> kAmps = make_amps();
  return kAmps;
}

const Amp& amp(const std::string& name) {
  const auto found = std::ranges::find(amps(), name, &Amp::name);
  if (found == amps().end()) refuse("no amp is called ", quote(name));
  return *found;
}

}  // namespace revenant::nam_test
