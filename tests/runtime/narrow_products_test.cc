#include <algorithm>

#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/cpu/simd/each_target.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

class NarrowProductsTest : public cpu::EachTarget {};
REVENANT_TEST_EACH_TARGET(NarrowProductsTest);

// Three layers of three taps, each with a side input, a residual and a skip connection.
Program stack_of(int64_t channels, const std::function<Tensor(const Tensor&)>& activation) {
  const Tensor taps = randn({3, channels, 3 * channels}) / channels;
  const Tensor sides = randn({3, channels, 2});
  const Tensor mixes = randn({3, channels, channels}) / channels;
  const Tensor biases = randn({3, channels});
  const auto forward = [&](const Tensor& input, const Tensor& side) {
    Tensor x = input;
    Tensor skips;
    for (int64_t i = 0; i < 3; ++i) {
      const Tensor spans = slice(unfold(pad(x, {0, 0, 4, 0}), 0, 5, 1), 2, 0, kEnd, 2);
      const Tensor z = activation(
          linear(flatten(transpose(spans, 1, 2), 1), select(taps, 0, i), select(biases, 0, i)) +
          linear(side, select(sides, 0, i), select(biases, 0, 0)));
      skips = skips.defined() ? skips + z : z;
      x = x + linear(z, select(mixes, 0, i));
    }
    return Tensors{skips, x};
  };
  const Dim time("time", {.min = 1});
  return trace(forward, {Input("x", {time, channels}), Input("side", {time, 2})});
}

TEST_P(NarrowProductsTest, ALayerIsTwoCallsWithTheInterpretersValues) {
  const std::vector<std::function<Tensor(const Tensor&)>> activations = {
      [](const Tensor& x) { return tanh(x); }, [](const Tensor& x) { return sigmoid(x); },
      [](const Tensor& x) { return relu(x); }, [](const Tensor& x) { return leaky_relu(x, 0.1); }};
  for (const int64_t channels : {1, 3, 8, 13, 16, 32}) {
    for (const auto& activation : activations) {
      const Program program = stack_of(channels, activation);
      Session session{Model(program)};
      for (const int64_t rows : {1, 8, 19}) {
        const Tensors inputs{randn({rows, channels}), randn({rows, 2})};
        EXPECT_TRUE(close(session.run(inputs), Interpreter(program).run(inputs)))
            << channels << " by " << rows;
      }
      const auto computes = [](const CallInfo& call) { return call.op != "copy"; };
      EXPECT_EQ(std::ranges::count_if(session.plan_info().calls, computes), 6) << channels;
    }
  }
}

}  // namespace
}  // namespace revenant::test
