#include "revenant/export/nam/network.h"

#include <functional>
#include <numeric>
#include <utility>

#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"
#include "revenant/tensor/functions.h"

namespace revenant::nam {
namespace {

constexpr int64_t kChannelAxis = 1;

int64_t product(const Ints& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

int64_t group_count(const std::optional<Field>& field, int64_t in, int64_t out) {
  const int64_t groups = field ? field->count_or(1, kChannelLimit) : 1;
  if (in % groups != 0 || out % groups != 0)
    field->expected(text("a divisor of both the ", in, " channels in and the ", out, " out"));
  return groups;
}

}  // namespace

Signal Signal::part(int64_t first, int64_t count) const {
  return count == channels ? *this : Signal{term.slice(kChannelAxis, first, first + count), count};
}

Signal Signal::resized(int64_t count) const {
  if (count <= channels) return part(0, count);
  return {term.pad(kChannelAxis, 0, count - channels, 0), count};
}

int64_t input_channels(const Description& model) {
  return model.config["in_channels"].count_or(1, kChannelLimit);
}

Network::Network(graph::Builder& builder, const Description& model, bool real_weights,
                 std::string prefix)
    : builder_(builder),
      model_(model),
      real_weights_(real_weights),
      prefix_(std::move(prefix)),
      weights_(model.weights.reals()) {}

Built Network::build(graph::Builder& builder, const Description& model, const Signal& input,
                     bool real_weights, std::string prefix) {
  Network network(builder, model, real_weights, std::move(prefix));
  const Built built = model.architecture->build(network, input);
  if (network.taken_ != std::ssize(network.weights_)) {
    model.weights.expected(text("the ", network.taken_, " numbers that this ",
                                model.architecture->name, "'s config needs"));
  }
  return built;
}

Built Network::nested(std::string_view key, const Signal& input) {
  const Description inner = describe_model(model_.config[key], &model_);
  if (input_channels(inner) != input.channels)
    inner.config["in_channels"].expected(text(input.channels, ", as in the model around it"));
  return build(builder_, inner, input, real_weights_, text(prefix_, key, '.'));
}

std::span<const float> Network::take(int64_t count) {
  const int64_t first = std::exchange(taken_, taken_ + count);
  model_.config.check(kWeightLimit, taken_);
  if (taken_ > std::ssize(weights_)) return {};
  return std::span(weights_).subspan(static_cast<size_t>(first), static_cast<size_t>(count));
}

Term Network::parameter(std::string_view name, const Ints& sizes, std::span<const float> values) {
  const Shape shape(sizes.begin(), sizes.end());
  const int64_t count = product(sizes);
  Tensor held = real_weights_ && std::ssize(values) == count
                    ? tensor(std::vector(values.begin(), values.end()), shape)
                    : Tensor(Storage::fake(count * int64_t{sizeof(float)}), kFloat32, shape);
  return {&builder_,
          builder_.weight(std::move(held), graph::Weight::Kind::kParameter, {text(prefix_, name)})};
}

Term Network::parameter(std::string_view name, const Ints& sizes) {
  return parameter(name, sizes, take(product(sizes)));
}

Term Network::per_channel(const std::vector<float>& values) {
  return {&builder_, builder_.constant(tensor(values, Shape{values.size(), 1}))};
}

void Network::count_layer() { model_.config.check(kLayerLimit, ++layers_); }

void Network::set_origin(std::string_view name) { builder_.set_origin(text(prefix_, name)); }

Conv Network::read_conv(std::string_view name, int64_t in, const ConvOptions& options) {
  ops::Conv op{.groups = group_count(options.groups, in, options.out)};
  const int64_t past = (options.kernel - 1) * options.dilation;
  reach_ += past;
  model_.config.check(kReachLimit, reach_ + 1);
  history_ += past * in;
  model_.config.check(kHistoryLimit, history_);
  if (past > 0) op.window = {.dilations = {options.dilation}, .pads = {past, 0}};

  const Term weight =
      parameter(text(name, ".weight"), {options.out, in / op.groups, options.kernel});
  const Term bias = options.bias ? parameter(text(name, ".bias"), {options.out}) : Term();
  return {op, weight, bias, options.out};
}

Signal Network::conv(std::string_view name, const Signal& x, const ConvOptions& options) {
  set_origin(name);
  return read_conv(name, x.channels, options)(x);
}

}  // namespace revenant::nam
