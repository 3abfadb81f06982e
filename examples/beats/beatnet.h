// BeatNet, a beat tracker by Mojtaba Heydari (github.com/mjhydri/BeatNet), written with Revenant's
// modules.
#pragma once

#include "revenant/nn/nn.h"
#include "revenant/tensor/functions.h"

namespace revenant {

// The members' names are the keys of the published checkpoint.
struct BeatNet : nn::Module {
  static constexpr int64_t kFeatures = 272;
  static constexpr int64_t kHidden = 150;

  explicit BeatNet(int64_t batch)
      : hidden(add_buffer("hidden", zeros({2, batch, kHidden}), /*persistent=*/false)),
        cell(add_buffer("cell", zeros({2, batch, kHidden}), /*persistent=*/false)) {}

  // [batch, time, 272] -> [batch, 3, time]: logits for beat, downbeat and neither.
  Tensor forward(const Tensor& frames) {
    const Dim batch = frames.size(0);
    const Dim time = frames.size(1);
    Tensor x = max_pool(relu(conv1(reshape(frames, {batch * time, 1, kFeatures}))), {2});
    x = reshape(linear0(flatten(x, 1)), {batch, time, kHidden});
    const nn::LSTMOutput result = lstm(x, hidden, cell);
    // Updating the buffers makes them the exported program's state.
    hidden.copy_(result.h_n);
    cell.copy_(result.c_n);
    return transpose(linear(result.output), 1, 2);
  }

  nn::Conv1d& conv1 = add("conv1", nn::Conv1d(1, 2, 10));
  nn::Linear& linear0 = add("linear0", nn::Linear(262, kHidden));
  nn::LSTM& lstm = add("lstm", nn::LSTM(kHidden, kHidden, {.num_layers = 2, .batch_first = true}));
  nn::Linear& linear = add("linear", nn::Linear(kHidden, 3));
  Tensor& hidden;
  Tensor& cell;
};

}  // namespace revenant
