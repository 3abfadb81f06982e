#include "revenant/tests/cuda/recurrent_problem.h"

#include <cmath>

#include "revenant/cuda/counters.h"

namespace revenant::cuda {

using ops::Recurrent;

Tensors operands_of(const Recurrent& op, const Problem& problem) {
  // Larger weights would make a wide layer chaotic, and so magnify rounding.
  const double scale = 0.8 / std::sqrt(std::max<double>(static_cast<double>(problem.hidden), 4));
  const auto draw = [&](const Shape& sizes, bool is_present = true) {
    return is_present ? randn(sizes, problem.dtype) * scale : Tensor();
  };
  const int64_t batch = std::ssize(problem.lengths);
  const int64_t passes = op.layers * op.directions();
  const int64_t out = problem.projection > 0 ? problem.projection : problem.hidden;
  const int64_t rows = op.gates() * problem.hidden;
  Tensors operands = {
      draw(op.batch_first ? Shape{batch, problem.steps, 3} : Shape{problem.steps, batch, 3}),
      draw({passes, batch, out}),
      draw({passes, batch, problem.hidden}, op.cell == Recurrent::Cell::kLstm),
      tensor(problem.lengths)};
  for (int64_t pass = 0; pass < passes; ++pass) {
    operands.insert(operands.end(),
                    {draw({rows, pass < op.directions() ? 3 : out * op.directions()}),
                     draw({rows, out}), draw({rows}), draw({rows}, problem.state_bias),
                     draw({out, problem.hidden}, problem.projection > 0),
                     draw({3 * problem.hidden}, problem.peepholes)});
  }
  return operands;
}

void expect_persistent_as_on_cpu(const Recurrent& op, const Tensors& operands) {
  const int64_t before = persistent_kernels_prepared;
  expect_in_session_as_on_cpu(op, operands, {.persistent_kernel = true});
  EXPECT_GT(persistent_kernels_prepared, before) << "cuDNN ran instead";
}

}  // namespace revenant::cuda
