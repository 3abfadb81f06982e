// Writes a one-unit RNN whose output is the running sum of its positive inputs.
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"

int main(int argc, char** argv) {
  namespace rv = revenant;
  if (argc != 2) return 2;
  rv::nn::RNN rnn(1, 1, {.nonlinearity = rv::nn::Nonlinearity::kRelu, .bias = false});
  for (const auto& [name, weight] : rnn.named_parameters()) weight.fill_(1);
  rv::save(rv::trace(rnn, {rv::Input("input", {1, 1}), rv::Input("h0", {1, 1})}), argv[1]);
}
