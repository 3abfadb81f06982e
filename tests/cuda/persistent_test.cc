#include "revenant/base/text.h"
#include "revenant/cuda/counters.h"
#include "revenant/tests/cuda/recurrent_problem.h"
#include "revenant/tests/support/enums.h"

namespace revenant::cuda {
namespace {

using ops::Recurrent;
using test::all_values;
using PersistentKernel = OnDevice;
using Cell = Recurrent::Cell;
using Direction = Recurrent::Direction;

void check(const Recurrent& op, const Problem& problem) {
  SCOPED_TRACE(text(op.label(), " of ", problem.hidden, " on ", problem.lengths));
  expect_persistent_as_on_cpu(op, operands_of(op, problem));
}

TEST_F(PersistentKernel, TakesEveryCellDirectionAndLayout) {
  for (const Cell cell : all_values<Cell>()) {
    for (const Direction direction : all_values<Direction>()) {
      for (int flags = 0; flags < 4; ++flags) {
        const auto order =
            (flags & 1) != 0 ? Recurrent::GateOrder::kOnnx : Recurrent::GateOrder::kPyTorch;
        check({cell, 1 + flags, direction, flags >= 2, order}, {.state_bias = flags != 1});
      }
    }
  }
  check({.cell = Cell::kRnn, .activations = {Recurrent::Activation::kRelu}}, {});
}

TEST_F(PersistentKernel, DoesWithoutStatesLengthsAndBiases) {
  for (const Cell cell : all_values<Cell>()) {
    const Recurrent op{cell, 1, Direction::kBidirectional};
    Tensors operands = operands_of(op, {});
    operands[Recurrent::kLengths] = operands[Recurrent::kLengths].to(kInt32);
    for (const size_t absent :
         {size_t{Recurrent::kH0}, size_t{Recurrent::kC0},
          Recurrent::weight_index(0, Recurrent::kBiasIh),
          Recurrent::weight_index(1, Recurrent::kBiasHh), size_t{Recurrent::kLengths}}) {
      operands[absent] = {};
      expect_persistent_as_on_cpu(op, operands);
    }
  }
}

// From one thread for each unit, through weights in shared memory, to blocks that cooperate.
TEST_F(PersistentKernel, TakesEverySizeOfLayer) {
  for (const Cell cell : all_values<Cell>()) {
    for (const int64_t hidden : {1, 15, 17, 33, 64, 100, 128, 130, 257})
      check({cell, 1, hidden % 2 == 0 ? Direction::kForward : Direction::kBidirectional},
            {.steps = 4, .lengths = {4, 2}, .hidden = hidden});
  }
  check({Cell::kGru}, {.steps = 3, .lengths = {3}, .hidden = 530});
}

TEST_F(PersistentKernel, TakesMoreRowsThanThereAreBlocks) {
  for (const int64_t hidden : {5, 70}) {
    Problem problem{.steps = 3, .lengths = {}, .hidden = hidden};
    for (int64_t row = 0; row < 301; ++row) problem.lengths.push_back(row % 4);
    check({Cell::kLstm}, problem);
  }
}

TEST_F(PersistentKernel, HasExactGates) {
  const Tensor x = reshape(arange(-2000, 2000), {1, -1, 1}) / 250;
  const auto error_of_gates = [&](auto layer) {
    for (const auto& [name, parameter] : layer.named_parameters())
      parameter.fill_(name == "weight_ih_l0" ? 1 : 0);
    const Program program = trace(layer, {Input("x", x)}).to(kCuda);
    const int64_t before = persistent_kernels_prepared;
    const Tensor actual =
        Session(Model(program, {.cuda = {.persistent_kernel = true}})).run({x.to(kCuda)})[0];
    EXPECT_GT(persistent_kernels_prepared, before);
    layer.to(kFloat64);
    return max_abs_difference(actual.to(kCpu).to(kFloat64), layer(x.to(kFloat64)).output);
  };
  EXPECT_LT(error_of_gates(nn::RNN(1, 8)), 1e-6);
  EXPECT_LT(error_of_gates(nn::GRU(1, 8)), 1e-6);
  EXPECT_LT(error_of_gates(nn::LSTM(1, 8)), 1e-6);
}

TEST_F(PersistentKernel, RunsAnySmallerSizesThanItWasPreparedFor) {
  nn::GRU gru(3, 20, {.num_layers = 2, .batch_first = true, .bidirectional = true});
  const auto forward = [&](const Tensor& x) { return gru(x).output; };
  const Shape sizes{Dim("batch", {.max = 5}), Dim("time", {.max = 9}), 3};
  Session session{Model(trace(gru, forward, {Input("x", sizes)}).to(kCuda),
                        {.cuda = {.persistent_kernel = true}})};
  session.prepare({sizes});
  for (const auto& [batch, time] : {std::pair(5, 9), {1, 1}, {3, 8}, {4, 2}}) {
    const Tensor x = randn({batch, time, 3});
    const Tensor y = zeros({batch, time, 40});
    ASSERT_EQ(session.step_sized({buffer_of(x)}, {buffer_of(y)}, {{"batch", batch}}), Status::kOk)
        << session.last_error();
    expect_same(y.to(kCuda), forward(x));
  }
}

TEST_F(PersistentKernel, LeavesToCudnnWhatItLacks) {
  const int64_t before = persistent_kernels_prepared;
  for (const Problem& problem :
       {Problem{.projection = 2}, Problem{.peepholes = true}, Problem{.dtype = kFloat64}}) {
    const Recurrent op{Cell::kLstm};
    expect_in_session_as_on_cpu(op, operands_of(op, problem), {.persistent_kernel = true});
  }
  EXPECT_EQ(persistent_kernels_prepared, before);
}

}  // namespace
}  // namespace revenant::cuda
