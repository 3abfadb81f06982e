#include "revenant/tests/export/nam/reference.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <random>

#include "revenant/base/json.h"
#include "revenant/base/text.h"

namespace revenant::nam_test {
namespace {

using Numbers = std::vector<double>;
using Layer = std::function<Audio(const Audio&)>;

// Makes up each weight when a layer asks for it, so the order of asking is the file's.
struct Weights {
  std::mt19937 random{1};
  Numbers all;

  Numbers draw(size_t count, double least = -0.75) {
    Numbers values(count);
    for (double& value : values) value = least + static_cast<double>(random() % 25) / 16;
    all.insert(all.end(), values.begin(), values.end());
    return values;
  }
};

const Json& member(const Json& object, std::string_view key) {
  static const Json kNull;
  const Json* found = object.is<Json::Object>() ? object.find(key) : nullptr;
  return found != nullptr ? *found : kNull;
}

double number(const Json& object, std::string_view key, double fallback) {
  return member(object, key).is_null() ? fallback : object.at(key).number();
}

size_t count(const Json& object, std::string_view key, size_t fallback = 1) {
  return static_cast<size_t>(number(object, key, static_cast<double>(fallback)));
}

bool flag(const Json& object, std::string_view key, bool fallback) {
  return member(object, key).is_null() ? fallback : object.at(key).boolean();
}

const Json& of_layer(const Json& array, std::string_view key, size_t layer) {
  const Json& setting = member(array, key);
  return setting.is<Json::Array>() ? setting.array()[layer] : setting;
}

// `x`, with each value replaced by what `function` gives for its channel and frame.
Audio each(Audio x, const std::function<double(size_t, size_t)>& function) {
  for (size_t c = 0; c < x.size(); ++c) {
    for (size_t t = 0; t < x[c].size(); ++t) x[c][t] = function(c, t);
  }
  return x;
}

Audio silence(size_t channels, const Audio& like) { return {channels, Numbers(like[0].size())}; }

Audio add(const Audio& a, const Audio& b) {
  return each(a, [&](size_t c, size_t t) { return a[c][t] + b[c][t]; });
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double activate(const Json& options, size_t channel, double x) {
  const std::string& name =
      options.is<std::string>() ? options.string() : options.at("type").string();
  if (name == "Tanh") return std::tanh(x);
  if (name == "Hardtanh") return std::clamp(x, -1.0, 1.0);
  if (name == "ReLU") return std::max(x, 0.0);
  if (name == "Sigmoid") return sigmoid(x);
  if (name == "SiLU") return x * sigmoid(x);
  if (name == "Hardswish") return x * std::clamp(x + 3, 0.0, 6.0) / 6;
  if (name == "Softsign") return x / (1 + std::abs(x));
  if (name == "Fasttanh") {
    const double a = std::abs(x);
    return x * (2.455507507 + a * (2.455507507 + a * (0.893229854 + a * 0.821226667))) /
           (2.445066347 + (2.445066347 + a * a) * a * (1 + 0.814642735 * a));
  }
  if (name == "LeakyReLU" || name == "PReLU") {
    const Json& slopes = member(options, "negative_slopes");
    if (x > 0) return x;
    return x * (slopes.is_null() ? number(options, "negative_slope", 0.01)
                                 : slopes.array()[channel].number());
  }
  const double low = number(options, "min_val", -1);
  const double high = number(options, "max_val", 1);
  if (x < low) return low + (x - low) * number(options, "min_slope", 0.01);
  return x > high ? high + (x - high) * number(options, "max_slope", 0.01) : x;
}

Audio activate(const Json& options, const Audio& x) {
  return each(x, [&](size_t c, size_t t) { return activate(options, c, x[c][t]); });
}

Layer conv(Weights& weights, size_t in, size_t out, bool has_bias, size_t groups = 1,
           size_t kernel = 1, size_t dilation = 1) {
  const size_t seen = in / groups;
  const Numbers taps = weights.draw(out * seen * kernel);
  const Numbers bias = has_bias ? weights.draw(out) : Numbers(out);
  return [=](const Audio& x) {
    return each(silence(out, x), [&](size_t o, size_t t) {
      double sum = bias[o];
      for (size_t i = 0; i < seen; ++i) {
        for (size_t k = 0; k < kernel; ++k) {
          const size_t age = (kernel - 1 - k) * dilation;
          if (age <= t)
            sum += taps[(o * seen + i) * kernel + k] * x[o / (out / groups) * seen + i][t - age];
        }
      }
      return sum;
    });
  };
}

Audio unchanged(const Audio& x) { return x; }

Layer film(Weights& weights, const Json& options, const Audio& condition, size_t channels) {
  if (!options.is<Json::Object>() || !flag(options, "active", true)) return unchanged;
  const bool shifts = flag(options, "shift", true);
  const Audio both = conv(weights, condition.size(), shifts ? 2 * channels : channels, true,
                          count(options, "groups"))(condition);
  return [=](const Audio& x) {
    return each(x, [&](size_t c, size_t t) {
      return x[c][t] * both[c][t] + (shifts ? both[channels + c][t] : 0);
    });
  };
}

// Updates `x`, and gives the layer's part of the head's input.
Audio wavenet_layer(Weights& weights, const Json& array, size_t layer, Audio& x,
                    const Audio& condition) {
  std::string mode = flag(array, "gated", false) ? "gated" : "none";
  if (array.find("gating_mode") != nullptr) mode = of_layer(array, "gating_mode", layer).string();
  const size_t narrow = count(array, "bottleneck", x.size());
  const size_t wide = mode == "none" ? narrow : 2 * narrow;
  const char* kernel = array.find("kernel_size") != nullptr ? "kernel_size" : "kernel_sizes";
  const Json& back_options = member(array, "layer1x1");
  const Json& skip_options = member(array, "head1x1");
  const bool has_back = flag(back_options, "active", true);

  const Layer dilated =
      conv(weights, x.size(), wide, true, count(array, "groups_input"),
           of_layer(array, kernel, layer).integer(), of_layer(array, "dilations", layer).integer());
  const Layer mixin =
      conv(weights, condition.size(), wide, false, count(array, "groups_input_mixin"));
  const Layer back =
      has_back ? conv(weights, narrow, x.size(), true, count(back_options, "groups")) : unchanged;
  const Layer skip = flag(skip_options, "active", false)
                         ? conv(weights, narrow, count(skip_options, "out_channels"), true,
                                count(skip_options, "groups"))
                         : unchanged;
  const std::pair<std::string, size_t> places[] = {
      {"conv_pre", x.size()},
      {"conv_post", wide},
      {"input_mixin_pre", condition.size()},
      {"input_mixin_post", wide},
      {"activation_pre", wide},
      {"activation_post", narrow},
      {"layer1x1_post", x.size()},
      {"head1x1_post", count(skip_options, "out_channels")}};
  std::map<std::string, Layer> films;
  for (const auto& [place, channels] : places)
    films[place] = film(weights, member(array, place + "_film"), condition, channels);

  const Audio sum = films["activation_pre"](
      add(films["conv_post"](dilated(films["conv_pre"](x))),
          films["input_mixin_post"](mixin(films["input_mixin_pre"](condition)))));
  const Json& secondary = of_layer(array, "secondary_activation", layer);
  const Audio z = films["activation_post"](each(silence(narrow, x), [&](size_t c, size_t t) {
    const double active = activate(of_layer(array, "activation", layer), c, sum[c][t]);
    if (mode == "none") return active;
    const double gate =
        activate(secondary.is_null() ? "Sigmoid" : secondary, c, sum[narrow + c][t]);
    return gate * active + (mode == "blended" ? (1 - gate) * sum[c][t] : 0);
  }));
  if (has_back) x = add(x, mode == "blended" ? films["layer1x1_post"](back(z)) : back(z));
  return films["head1x1_post"](skip(z));
}

Audio wavenet(Weights& weights, const Json& config, Audio x, const Audio& condition) {
  Audio sum;
  for (const Json& array : config.at("layers").array()) {
    x = conv(weights, x.size(), count(array, "channels"), false)(x);
    for (size_t layer = 0; layer < array.at("dilations").array().size(); ++layer) {
      const Audio skip = wavenet_layer(weights, array, layer, x, condition);
      sum = sum.empty() ? skip : add(sum, skip);
    }
    const Json& head = member(array, "head");
    sum = conv(weights, sum.size(), count(head, "out_channels", count(array, "head_size")),
               flag(head, "bias", flag(array, "head_bias", false)), 1, count(head, "kernel_size"),
               count(head, "head_dilation"))(sum);
  }
  const Json& head = member(config, "head");
  std::vector<Layer> convs;
  if (!head.is_null()) {
    const std::vector<int64_t> kernels = head.at("kernel_sizes").integers();
    for (size_t i = 0; i < kernels.size(); ++i) {
      convs.push_back(conv(weights, i == 0 ? sum.size() : count(head, "channels"),
                           count(head, i + 1 == kernels.size() ? "out_channels" : "channels"), true,
                           1, kernels[i]));
    }
  }
  const double scale = weights.draw(1, 0.25)[0];
  sum = each(sum, [&](size_t c, size_t t) { return sum[c][t] * scale; });
  for (const Layer& layer : convs) sum = layer(activate(head.at("activation"), sum));
  return sum;
}

Audio lstm_layer(Weights& weights, const Audio& x, size_t hidden) {
  const size_t width = x.size() + hidden;
  const Numbers matrix = weights.draw(4 * hidden * width);
  const Numbers bias = weights.draw(4 * hidden);
  Numbers h = weights.draw(hidden);
  Numbers cell = weights.draw(hidden);
  Audio y = silence(hidden, x);
  for (size_t t = 0; t < x[0].size(); ++t) {
    Numbers gates = bias;
    for (size_t row = 0; row < gates.size(); ++row) {
      for (size_t i = 0; i < width; ++i)
        gates[row] += matrix[row * width + i] * (i < x.size() ? x[i][t] : h[i - x.size()]);
    }
    for (size_t i = 0; i < hidden; ++i) {
      cell[i] = sigmoid(gates[hidden + i]) * cell[i] +
                sigmoid(gates[i]) * std::tanh(gates[2 * hidden + i]);
      y[i][t] = h[i] = sigmoid(gates[3 * hidden + i]) * std::tanh(cell[i]);
    }
  }
  return y;
}

Audio lstm(Weights& weights, const Json& config, Audio x) {
  const size_t hidden = count(config, "hidden_size");
  const size_t out = count(config, "out_channels");
  for (size_t layer = 0; layer < count(config, "num_layers"); ++layer)
    x = lstm_layer(weights, x, hidden);
  const Layer head = conv(weights, hidden, out, true);
  if (count(config, "num_layers") > 0) return head(x);
  return each(silence(out, x), [&](size_t c, size_t t) { return c < x.size() ? x[c][t] : 0; });
}

Audio convnet(Weights& weights, const Json& config, Audio x) {
  const size_t channels = count(config, "channels");
  const bool normalizes = config.at("batchnorm").boolean();
  for (const int64_t dilation : config.at("dilations").integers()) {
    x = conv(weights, x.size(), channels, !normalizes, count(config, "groups"), 2, dilation)(x);
    if (normalizes) {
      const Numbers mean = weights.draw(channels);
      const Numbers variance = weights.draw(channels, 0.5);
      const Numbers scale = weights.draw(channels);
      const Numbers shift = weights.draw(channels);
      const double eps = weights.draw(1, 0.125)[0];
      x = each(x, [&](size_t c, size_t t) {
        return (x[c][t] - mean[c]) / std::sqrt(variance[c] + eps) * scale[c] + shift[c];
      });
    }
    x = activate(config.at("activation"), x);
  }
  return conv(weights, channels, count(config, "out_channels"), true)(x);
}

Audio linear(Weights& weights, const Json& config, const Audio& x) {
  const Numbers response = weights.draw(count(config, "receptive_field"));
  const double bias = config.at("bias").boolean() ? weights.draw(1)[0] : 0;
  return each(silence(count(config, "out_channels"), x), [&](size_t c, size_t t) {
    if (c >= x.size()) return 0.0;
    double sum = bias;
    for (size_t age = 0; age < response.size() && age <= t; ++age)
      sum += response[age] * x[c][t - age];
    return sum;
  });
}

Json config_of(const Amp& amp) { return Json::parse("{" + amp.config + "}"); }

}  // namespace

size_t input_channels(const Amp& amp) { return count(config_of(amp), "in_channels"); }

Played play(const Amp& amp, const Audio& input) {
  const Json config = config_of(amp);
  Weights weights;
  std::string members = amp.config;
  Audio output;
  if (amp.architecture == "SlimmableContainer") {
    const Played large = play(amp.inner[1], input);
    members = text(R"("submodels": [{"max_value": 0.5, "model": )", file_of(amp.inner[0]),
                   R"(}, {"max_value": 1.0, "model": )", large.file, "}]");
    output = large.output;
  } else if (amp.architecture == "WaveNet") {
    const Played condition = amp.inner.empty() ? Played{"", input} : play(amp.inner[0], input);
    if (!amp.inner.empty()) members += R"(, "condition_dsp": )" + condition.file;
    output = wavenet(weights, config, input, condition.output);
  } else if (amp.architecture == "LSTM") {
    output = lstm(weights, config, input);
  } else {
    output = amp.architecture == "ConvNet" ? convnet(weights, config, input)
                                           : linear(weights, config, input);
  }
  return {
      text(R"({"version": "0.7.0", "architecture": ")", amp.architecture, R"(", "sample_rate": )",
           kSampleRate, ",\n\"config\": {", members, "},\n\"weights\": ", weights.all, "}"),
      output};
}

std::string file_of(const Amp& amp) { return play(amp, Audio(input_channels(amp))).file; }

}  // namespace revenant::nam_test
