#include "revenant/tensor/ops/recurrent.h"

#include "revenant/base/text.h"
#include "revenant/tests/cuda/recurrent_problem.h"
#include "revenant/tests/support/enums.h"

namespace revenant::cuda {
namespace {

using ops::Recurrent;
using ::testing::HasSubstr;
using RecurrentLayers = OnDevice;
using Cell = Recurrent::Cell;
using Direction = Recurrent::Direction;

constexpr Cell kCells[] = {Cell::kRnn, Cell::kGru, Cell::kLstm};
constexpr Direction kDirections[] = {Direction::kForward, Direction::kReverse,
                                     Direction::kBidirectional};

template <typename Layer>
void check_module(const nn::RecurrentOptions& options, DType dtype) {
  Layer layer(3, 5, options);
  layer.to(dtype);
  const Tensor x = randn(options.batch_first ? Shape{4, 6, 3} : Shape{6, 4, 3}, dtype);
  const int64_t passes = options.num_layers * (options.bidirectional ? 2 : 1);
  const Tensors states = {randn({passes, 4, options.proj_size > 0 ? options.proj_size : 5}, dtype),
                          randn({passes, 4, 5}, dtype)};
  const auto run_all = [&](Device device) {
    Tensors results;
    for (const Tensors& start : {Tensors(2), moved(states, device)}) {
      for (const Tensor& lengths :
           {Tensor(), tensor<int64_t>({2, 6, 1, 4}), tensor<int32_t>({3, 0, 5, 1})}) {
        Tensors out;
        if constexpr (std::is_same_v<Layer, nn::LSTM>) {
          out = all_of(layer(x.to(device), start[0], start[1], lengths));
        } else {
          out = all_of(layer(x.to(device), start[0], lengths));
        }
        results.insert(results.end(), out.begin(), out.end());
      }
    }
    return results;
  };
  const Tensors expected = run_all(kCpu);
  layer.to(kCuda);
  expect_same(run_all(kCuda), expected);
  const NamedTensors parameters = layer.named_parameters();
  for (const auto& [name, parameter] : parameters)
    EXPECT_TRUE(parameter.is_alias_of(parameters[0].second)) << name;
}

TEST_F(RecurrentLayers, EveryModuleOption) {
  for (int flags = 0; flags < 32; ++flags) {
    SCOPED_TRACE(flags);
    const DType dtype = (flags & 16) != 0 ? kFloat64 : kFloat32;
    nn::RecurrentOptions options{.num_layers = 1 + (flags & 1),
                                 .bias = (flags & 2) != 0,
                                 .batch_first = (flags & 4) != 0,
                                 .bidirectional = (flags & 8) != 0};
    check_module<nn::RNN>(options, dtype);
    check_module<nn::GRU>(options, dtype);
    check_module<nn::LSTM>(options, dtype);
    options.proj_size = 2;
    check_module<nn::LSTM>(options, dtype);
    options.proj_size = 0;
    options.nonlinearity = nn::Nonlinearity::kRelu;
    check_module<nn::RNN>(options, dtype);
  }
}

// cuDNN picks its kernels by size, and the persistent algorithm ends at 192 and 384 hidden units.
TEST_F(RecurrentLayers, SizesOfRealModels) {
  const auto check = [](auto layer, const Shape& sizes) {
    SCOPED_TRACE(text(layer.get_parameter("weight_hh_l0").sizes(), " on ", sizes));
    const Tensor x = randn(sizes);
    const Tensors expected = all_of(layer(x));
    layer.to(kCuda);
    for (const bool approximate : {false, true}) {
      allow_approximate_gates(approximate);
      expect_same(all_of(layer(x.to(kCuda))), expected);
    }
  };
  for (const int64_t hidden : {64, 192, 193, 384, 385}) {
    for (const Shape& sizes : {Shape{9, 1, 40}, Shape{3, 33, 40}}) {
      const nn::RecurrentOptions options{.num_layers = 2, .bidirectional = hidden < 193};
      check(nn::RNN(40, hidden, options), sizes);
      check(nn::GRU(40, hidden, options), sizes);
      check(nn::LSTM(40, hidden, options), sizes);
    }
  }
}

// The persistent algorithm's gates would fail this.
TEST_F(RecurrentLayers, GatesAreExactUnlessAllowedNotToBe) {
  const Tensor x = reshape(arange(-2000, 2000), {1, -1, 1}) / 250;
  const auto error_of_gates = [&](auto layer) {
    for (const auto& [name, parameter] : layer.named_parameters())
      parameter.fill_(name == "weight_ih_l0" ? 1 : 0);
    layer.to(kFloat64);
    const Tensor expected = layer(x.to(kFloat64)).output;
    layer.to(kFloat32).to(kCuda);
    return max_abs_difference(layer(x.to(kCuda)).output.to(kCpu).to(kFloat64), expected);
  };
  EXPECT_LT(error_of_gates(nn::RNN(1, 8)), 1e-6);
  EXPECT_LT(error_of_gates(nn::GRU(1, 8)), 1e-6);
  EXPECT_LT(error_of_gates(nn::LSTM(1, 8)), 1e-6);
}

void check_op(const Recurrent& op, const Problem& problem = {}) {
  expect_as_on_cpu(op, operands_of(op, problem));
}

TEST_F(RecurrentLayers, EveryOnnxOption) {
  for (const Cell cell : kCells) {
    for (const Direction direction : kDirections) {
      for (const auto order : {Recurrent::GateOrder::kPyTorch, Recurrent::GateOrder::kOnnx}) {
        const Recurrent plain{cell, 2, direction, order == Recurrent::GateOrder::kOnnx, order};
        check_op(plain);
        check_op(plain, {.state_bias = false});
        Recurrent op = plain;
        op.linear_before_reset = false;
        op.input_forget = true;
        check_op(op, {.dtype = kFloat64});
        op = plain;
        op.clip = 0.3;
        check_op(op);
        if (cell != Cell::kLstm) continue;
        check_op(plain, {.projection = 2, .peepholes = true});
        check_op(plain, {.projection = 4});
      }
    }
  }
}

TEST_F(RecurrentLayers, EveryActivation) {
  const auto activations = test::all_values<Recurrent::Activation>();
  for (const Cell cell : kCells) {
    for (size_t first = 0; first < activations.size(); ++first) {
      Recurrent op{cell, 1, Direction::kBidirectional};
      for (int i = 0; i < 2 * op.activations_per_direction(); ++i) {
        op.activations.push_back(activations[(first + i) % activations.size()]);
        op.alphas.push_back(0.2 + 0.1 * i);
        op.betas.push_back(0.6 - 0.1 * i);
      }
      check_op(op, {.dtype = kFloat64});
    }
  }
}

TEST_F(RecurrentLayers, EmptyAxes) {
  for (const Cell cell : kCells) {
    check_op({cell}, {.steps = 0, .lengths = {0, 0}});
    check_op({cell}, {.lengths = {}});
    check_op({cell}, {.lengths = {0, 0}});
  }
}

TEST_F(RecurrentLayers, SequencesLongerThanCudnnTakes) {
  check_op({Cell::kLstm, 1, Direction::kBidirectional, true},
           {.steps = 65540, .lengths = {65540, 7, 65536}, .hidden = 2});
  check_op({Cell::kGru, 2}, {.steps = 65536, .lengths = {65536}, .hidden = 1});
}

TEST_F(RecurrentLayers, BadLengthsAreRefused) {
  nn::GRU gru(3, 4);
  gru.to(kCuda);
  const Tensor x = randn({5, 2, 3}, kFloat32, kCuda);
  EXPECT_THAT(error_of([&] { gru(x, {}, tensor<int64_t>({1, 6})); }),
              HasSubstr("lengths[1] is 6, but it must be from 0 to 5"));
  EXPECT_THAT(error_of([&] { gru(x, {}, tensor<int64_t>({-1, 2})); }),
              HasSubstr("lengths[0] is -1"));
}

TEST_F(RecurrentLayers, TiedAndEditedWeightsGiveRightResults) {
  const Tensor x = randn({5, 2, 4});
  const auto run_on = [&](Device device) {
    manual_seed(2);
    nn::GRU gru(4, 4);
    gru.to(device);
    gru.get_parameter("weight_hh_l0").mul_(2);
    const Tensor edited = gru(x.to(device)).output;
    // Its weights lie in flat storage, beside biases that are not its own.
    nn::GRU borrower(4, 4, {.bias = false});
    for (const char* name : {"weight_ih_l0", "weight_hh_l0"})
      borrower.get_parameter(name) = gru.get_parameter(name);
    const Tensor borrowed = borrower(x.to(device)).output;
    gru.get_parameter("weight_hh_l0") = gru.get_parameter("weight_ih_l0");
    gru.flatten_parameters();
    return Tensors{edited, borrowed, gru(x.to(device)).output};
  };
  expect_same(run_on(kCuda), run_on(kCpu));
}

}  // namespace
}  // namespace revenant::cuda
