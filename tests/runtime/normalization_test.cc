// Normalisations magnify rounding errors, so these inputs have a large offset and little else.
#include "revenant/export/trace.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

Tensor spelled_out_norm(const Tensor& x, const std::vector<int64_t>& axes) {
  const Tensor centred = x - mean(x, axes, true);
  return centred / sqrt(mean(centred * centred, axes, true) + 1e-12);
}

TEST(Normalization, SpelledOutOverAnyAxesGivesZeroForAConstant) {
  const Tensor silence = full({3, 161, 7}, -23.02585);
  for (const std::vector<int64_t>& axes : {std::vector<int64_t>{2}, {1}, {0}, {1, 2}, {0, 2}}) {
    const Program program =
        trace([&](const Tensor& x) { return spelled_out_norm(x, axes); }, {Input("x", silence)});
    EXPECT_TRUE(close(Session(Model(program)).run({silence})[0], zeros(silence.sizes()), 0));
    EXPECT_TRUE(close(Interpreter(program).run({silence})[0], zeros(silence.sizes()), 0));
  }
}

TEST(Normalization, AFoldedBatchNormCancelsALargeBias) {
  const Tensor weight = full({1, 1, 1}, 0.01);
  const Tensor offset = full({1}, 1234.567);
  const Tensor variance = full({1}, 1e-4);
  const Tensor shift = full({1}, 0.3);
  const auto forward = [&](const Tensor& x) {
    return batch_norm(conv(x, weight, offset), offset, variance, {}, shift, 0);
  };
  const Tensor x = randn({1, 1, 9});
  EXPECT_TRUE(close(Session(Model(trace(forward, {Input("x", x)}))).run({x})[0], x + 0.3, 1e-6));
}

}  // namespace
}  // namespace revenant::test
