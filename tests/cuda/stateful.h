// A small model with every kind of work that a step queues, and a state.
#pragma once

#include "revenant/nn/nn.h"
#include "revenant/tests/cuda/on_device.h"

namespace revenant::cuda {

class Stateful : public nn::Module {
 public:
  static constexpr int64_t kTokens = 10;

  // From tokens [batch, time] to [batch, time, 2], with the state "h". It is on the CPU.
  Program program() {
    const Dim batch("batch");
    const auto forward = [&](const Tensor& tokens, const Tensor& h) {
      const Tensor frames = relu(conv_(pad(transpose(embed_(tokens), 1, 2), {2, 0})));
      const nn::RNNOutput out = gru_(transpose(frames, 1, 2), h);
      return NamedTensors{{"y", tanh(head_(out.output) * 2 + 1) / tokens.size(1)},
                          {"next", out.h_n}};
    };
    return trace(*this, forward,
                 {Input("tokens", {batch, Dim("time")}, kInt64), Input("h", {2, batch, 4})})
        .with_state("next", "h");
  }

 private:
  nn::Embedding& embed_ = add("embed", nn::Embedding(kTokens, 3));
  nn::Conv1d& conv_ = add("conv", nn::Conv1d(3, 3, 3));
  nn::GRU& gru_ = add("gru", nn::GRU(3, 4, {.num_layers = 2, .batch_first = true}));
  nn::Linear& head_ = add("head", nn::Linear(4, 2));
};

// Steps a prepared session on buffers that are on `device`, and gives the output on the GPU.
inline Tensor step_on(Device device, Session& session, const Tensor& tokens) {
  const Tensor x = tokens.to(device);
  const Tensor y = zeros({tokens.size(0), tokens.size(1), 2}, kFloat32, device);
  EXPECT_EQ(session.step({buffer_of(x)}, {buffer_of(y)}), Status::kOk) << session.last_error();
  return y.to(kCuda);
}

}  // namespace revenant::cuda
