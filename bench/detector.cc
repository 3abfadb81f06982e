#include "revenant/bench/detector.h"

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"

namespace revenant::bench {
namespace {

struct Detector : nn::Module {
  static constexpr int64_t kBins = 129;

  nn::Conv1d& spectrum =
      add("spectrum", nn::Conv1d(1, 2 * kBins, 256, {.stride = 128, .bias = false}));
  nn::Conv1d& first = add("first", nn::Conv1d(kBins, 128, 3, {.padding = 1}));
  nn::Conv1d& second = add("second", nn::Conv1d(128, 64, 3, {.stride = 2, .padding = 1}));
  nn::Conv1d& third = add("third", nn::Conv1d(64, 64, 3, {.stride = 2, .padding = 1}));
  nn::Conv1d& fourth = add("fourth", nn::Conv1d(64, 128, 3, {.padding = 1}));
  nn::LSTM& lstm = add("lstm", nn::LSTM(128, 128));
  nn::Linear& head = add("head", nn::Linear(128, 1));

  NamedTensors forward(const Tensor& samples, const Tensor& h, const Tensor& c) {
    const Tensor parts = spectrum(pad(unsqueeze(samples, 1), {0, 64}, PadMode::kReflect));
    const Tensor real = slice(parts, 1, 0, kBins);
    const Tensor imaginary = slice(parts, 1, kBins);
    Tensor x = sqrt(real * real + imaginary * imaginary);
    for (nn::Conv1d* layer : {&first, &second, &third, &fourth}) x = relu((*layer)(x));
    const nn::LSTMOutput out = lstm(permute(x, {2, 0, 1}), h, c);
    return {{"speech", sigmoid(head(relu(select(out.output, 0, 0))))},
            {"h_n", out.h_n},
            {"c_n", out.c_n}};
  }
};

}  // namespace

Program detector() {
  Detector network;
  const Dim batch("batch");
  const Shape state{1, batch, 128};
  return trace(network,
               {Input("samples", {batch, kDetectorWindow}), Input("h", state), Input("c", state)})
      .with_state("h_n", "h")
      .with_state("c_n", "c");
}

}  // namespace revenant::bench
