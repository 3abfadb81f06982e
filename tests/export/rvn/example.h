// A program with one of everything that a .rvn file keeps. testdata/version_1.rvn holds it.
#pragma once

#include "revenant/export/control_flow.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::test {

struct Everything : nn::Module {
  Everything() {
    tied.weight = head.weight;
    for (const auto& [name, tensor] : named_parameters())
      tensor.copy_(sin(counting(tensor.sizes())));
  }

  Tensors forward(const Tensor& x) {
    if (x.size(0) < 2) refuse("too short");
    const nn::RNNOutput result = gru(x, hidden);
    hidden.copy_(result.h_n);
    const auto accumulate = [](const Tensors& carried, const Tensors& items) {
      const Tensor total = carried[0] + items[0];
      return LoopValues{{total}, {total}};
    };
    const Tensor sums = scan(accumulate, {zeros({1, 2})}, {tied(head(result.output))}).outputs[0];
    const Tensor signed_sums = cond(
        sum(x) > 0, [&] { return Tensors{sums}; },
        [&] { return Tensors{leaky_relu(-sums, 0.25)}; })[0];
    const auto is_small = [](const Tensors& carried) { return carried[0] < 10; };
    const auto twice = [](const Tensors& carried) { return LoopValues{{carried[0] * 2}}; };
    return {reshape(signed_sums, {x.size(0) * 2}),
            while_loop(is_small, twice, {abs(sum(x))}).carried[0]};
  }

  nn::GRU& gru = add("gru", nn::GRU(1, 2));
  nn::Linear& head = add("head", nn::Linear(2, 2));
  nn::Linear& tied = add("tied", nn::Linear(2, 2, {.bias = false}));
  Tensor& hidden = add_buffer("hidden", full({1, 1, 2}, 0.5));
};

inline Program trace_everything(Everything& module) {
  const Dim time("time `steps`", {.min = 1, .max = 100, .example = 3});
  return trace(module, {Input("x", {time, 1, 1})}).with_metadata("sample_rate", "16000");
}

}  // namespace revenant::test
