// LSTM: a stack of layers with trained initial states, and a linear head.
#include <algorithm>

#include "revenant/export/nam/architectures.h"
#include "revenant/export/nam/limits.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/recurrent.h"

namespace revenant::nam {
namespace {

using ops::Recurrent;

void append(std::vector<float>& values, std::span<const float> more) {
  values.insert(values.end(), more.begin(), more.end());
}

// `count` columns from `first` on, of a matrix that is `width` wide.
std::vector<float> columns(std::span<const float> matrix, int64_t width, int64_t first,
                           int64_t count) {
  std::vector<float> part;
  for (int64_t start = first; start < std::ssize(matrix); start += width)
    append(part, matrix.subspan(static_cast<size_t>(start), static_cast<size_t>(count)));
  return part;
}

// From [time, 1, features] to [time, 1, hidden].
Term stack(Network& network, Term x, int64_t features, int64_t hidden, int64_t layers) {
  const Recurrent op{.cell = Recurrent::Cell::kLstm, .layers = layers};
  const int64_t rows = op.gates() * hidden;
  ValueIds operands(Recurrent::weight_index(layers, Recurrent::kWeightIh), kAbsent);
  std::vector<float> initial_hidden;
  std::vector<float> initial_cell;
  for (int64_t layer = 0; layer < layers; ++layer) {
    const auto set = [&](Recurrent::WeightSlot slot, std::string_view name, const Ints& sizes,
                         std::span<const float> values) {
      operands[Recurrent::weight_index(layer, slot)] =
          network.parameter(text("lstm.", name, "_l", layer), sizes, values).id;
    };
    // The file has both matrices side by side, and the sum of PyTorch's two biases.
    const int64_t in = layer == 0 ? features : hidden;
    const std::span<const float> both = network.take(rows * (in + hidden));
    set(Recurrent::kWeightIh, "weight_ih", {rows, in}, columns(both, in + hidden, 0, in));
    set(Recurrent::kWeightHh, "weight_hh", {rows, hidden}, columns(both, in + hidden, in, hidden));
    set(Recurrent::kBiasIh, "bias_ih", {rows}, network.take(rows));
    append(initial_hidden, network.take(hidden));
    append(initial_cell, network.take(hidden));
  }
  const Ints state = {layers, 1, hidden};
  operands[Recurrent::kInput] = x.id;
  operands[Recurrent::kH0] = network.parameter("lstm.initial_hidden", state, initial_hidden).id;
  operands[Recurrent::kC0] = network.parameter("lstm.initial_cell", state, initial_cell).id;
  constexpr size_t kResults = 3;
  return {x.out, x.out->add_many(op, std::move(operands), kResults)[0]};
}

}  // namespace

Built build_lstm(Network& network, const Signal& input) {
  const Field& config = network.model().config;
  const int64_t layers = config["num_layers"].count(kLayerLimit, 0);
  const int64_t hidden = config["hidden_size"].count(kChannelLimit);
  const int64_t out = config["out_channels"].count_or(1, kChannelLimit);
  if (config["input_size"].count(kChannelLimit) != input.channels)
    config["input_size"].expected(text(input.channels, ", the channels of the input"));

  network.set_origin("lstm");
  Term x = input.term.permute({2, 0, 1});
  if (layers > 0) x = stack(network, x, input.channels, hidden, layers);
  network.set_origin("head");
  const Term weight = network.parameter("head.weight", {out, hidden});
  const Term bias = network.parameter("head.bias", {out});
  // With no layers, the format passes the input on, and has no use for the head's weights.
  if (layers == 0) return {input.resized(out), 0};

  // An LSTM never quite comes to rest. NeuralAmpModelerCore gives it half a second.
  const auto warm_up = static_cast<int64_t>(network.model().sample_rate.value_or(0) / 2);
  return {{x.then(ops::Linear{}, {weight, bias}).permute({1, 2, 0}), out},
          std::max<int64_t>(warm_up, 1)};
}

}  // namespace revenant::nam
