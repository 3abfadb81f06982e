// A neural guitar amplifier: an LSTM with a linear head, run from an audio callback.
#pragma once

#include <algorithm>
#include <span>

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"

namespace amp {

namespace rv = revenant;

// Named as amplifier models usually are when they are trained, so that their files load.
struct Network : rv::nn::Module {
  explicit Network(int64_t hidden_size)
      : rec(add("rec", rv::nn::LSTM(1, hidden_size))),
        lin(add("lin", rv::nn::Linear(hidden_size, 1))),
        h(add_buffer("h", rv::zeros({1, hidden_size}), /*persistent=*/false)),
        c(add_buffer("c", rv::zeros({1, hidden_size}), /*persistent=*/false)) {}

  // From [time] to [time]. The network learns what to add to the dry signal.
  rv::Tensor forward(const rv::Tensor& samples) {
    const auto [output, h_n, c_n] = rec(unsqueeze(samples, 1), h, c);
    h = h_n;
    c = c_n;
    return squeeze(lin(output), 1) + samples;
  }

  rv::nn::LSTM& rec;
  rv::nn::Linear& lin;
  rv::Tensor& h;
  rv::Tensor& c;
};

class Processor {
 public:
  // Does all the allocating, so call it away from the audio thread.
  Processor(Network& network, int64_t max_block_size)
      : session_(rv::Model(rv::trace(network, {rv::Input("samples", {rv::Dim("time")})}))) {
    session_.prepare({{rv::Dim("time", {.max = max_block_size})}});
  }

  // The audio callback. Works in place, on any block up to the maximum; a longer one is silenced.
  void process(std::span<float> block) noexcept {
    if (session_.step({block}, {block}) != rv::Status::kOk) std::ranges::fill(block, 0.0F);
  }

 private:
  rv::Session session_;
};

}  // namespace amp
