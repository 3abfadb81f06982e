// Turning one model's flat list of weights into layers with named parameters. Internal.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "revenant/export/nam/description.h"
#include "revenant/graph/builder.h"
#include "revenant/tensor/ops/windows.h"
#include "revenant/tensor/term.h"

namespace revenant::nam {

// A value of shape [1, channels, time].
struct Signal {
  Term term;
  int64_t channels = 1;

  // `count` channels, from `first` on.
  Signal part(int64_t first, int64_t count) const;
  // Its first `count` channels, with silent ones after them if it has too few.
  Signal resized(int64_t count) const;
};

struct Built {
  Signal output;
  int64_t warm_up = 0;  // The frames of silence that bring the model to rest.
};

struct ConvOptions {
  int64_t out = 1;
  int64_t kernel = 1;
  int64_t dilation = 1;
  bool bias = true;
  std::optional<Field> groups = std::nullopt;  // One group, unless this is given and present.
};

// A causal convolution, with its parameters.
struct Conv {
  ops::Conv op;
  Term weight;
  Term bias;
  int64_t out = 1;

  Signal operator()(const Signal& x) const { return {x.term.then(op, {weight, bias}), out}; }
};

// The channels that the model takes.
int64_t input_channels(const Description& model);

class Network {
 public:
  // Adds `model` to the graph that `builder` is making. Its parameters are fake unless
  // `real_weights`, and their names start with `prefix`.
  static Built build(graph::Builder& builder, const Description& model, const Signal& input,
                     bool real_weights, std::string prefix = "");

  const Description& model() const { return model_; }
  // The past frames that the convolutions so far would see, one after the other.
  int64_t reach() const { return reach_; }

  // The next `count` weights, or none if the file has run out. Building then goes on, with fake
  // parameters, so that the error at its end can say how many weights the config needs.
  std::span<const float> take(int64_t count);
  // A parameter that holds `values`, which came from take().
  Term parameter(std::string_view name, const Ints& sizes, std::span<const float> values);
  // A parameter that holds the next weights.
  Term parameter(std::string_view name, const Ints& sizes);
  // A constant of shape [channels, 1].
  Term per_channel(const std::vector<float>& values);

  // Counts a layer against the limit.
  void count_layer();
  // Gives `name` to the nodes that follow, for messages and profiles.
  void set_origin(std::string_view name);
  // Takes the parameters NAME.weight and NAME.bias, for a signal of `in` channels.
  Conv read_conv(std::string_view name, int64_t in, const ConvOptions& options);
  // The same, applied to `x` at once.
  Signal conv(std::string_view name, const Signal& x, const ConvOptions& options);
  // Adds a whole model that this one's config holds.
  Built nested(std::string_view key, const Signal& input);

 private:
  Network(graph::Builder& builder, const Description& model, bool real_weights, std::string prefix);

  graph::Builder& builder_;
  const Description& model_;
  bool real_weights_;
  std::string prefix_;
  std::vector<float> weights_;
  int64_t taken_ = 0;
  int64_t layers_ = 0;
  int64_t reach_ = 0;
  int64_t history_ = 0;
};

}  // namespace revenant::nam
