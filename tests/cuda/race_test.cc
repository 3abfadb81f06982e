// The kernels whose threads work together, on real threads under ThreadSanitizer.
#include "revenant/tests/cuda/on_double.h"
#include "revenant/tests/cuda/recurrent_problem.h"

namespace revenant::cuda {
namespace {

using ops::Recurrent;
using Races = OnDouble;

void check(Recurrent::Cell cell, const Problem& problem) {
  const Recurrent op{cell, 1, Recurrent::Direction::kBidirectional};
  expect_persistent_as_on_cpu(op, operands_of(op, problem));
}

TEST_F(Races, AMissingBarrierIsFound) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run_without_barriers = [] {
    control().settings.skips_block_barriers = true;
    check(Recurrent::Cell::kGru, {.hidden = 40});
  };
  EXPECT_DEATH(run_without_barriers(), "ThreadSanitizer: data race");
}

TEST_F(Races, NoneInABlockOfThePersistentKernel) {
  control().settings.multiprocessors = 2;
  check(Recurrent::Cell::kRnn, {.hidden = 9});
  check(Recurrent::Cell::kGru, {.hidden = 40});
  check(Recurrent::Cell::kLstm, {.steps = 4, .lengths = {4, 3}, .hidden = 70});
}

TEST_F(Races, NoneBetweenItsBlocks) {
  control().settings.multiprocessors = 4;
  control().settings.shared_bytes = 8 << 10;
  const Problem problem{.steps = 4, .lengths = {4, 2}, .hidden = 80};
  EXPECT_EQ(
      calls_of([&] { check(Recurrent::Cell::kLstm, problem); })["cudaLaunchCooperativeKernel"], 1);
}

TEST_F(Races, NoneInTheWarpsOfReductions) {
  const auto forward = [](const Tensor& x) {
    return Tensors{sum(x, {1}), argmax(x, 1), softmax(x, 1), layer_norm(x, {70})};
  };
  const Tensor x = randn({6, 70});
  expect_same(forward(x.to(kCuda)), forward(x));
}

}  // namespace
}  // namespace revenant::cuda
