#include <thread>

#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

bool is_flat(const nn::Module& module) {
  const NamedTensors parameters = module.named_parameters();
  for (size_t i = 1; i < parameters.size(); ++i) {
    if (!parameters[i].second.is_alias_of(parameters[0].second) ||
        parameters[i].second.overlaps(parameters[i - 1].second))
      return false;
  }
  return true;
}

Tensor gates(nn::Module& cell, const std::string& side, const Tensor& x) {
  return linear(x, cell.get_parameter("weight_" + side), cell.get_parameter("bias_" + side));
}

TEST(Cells, FollowPyTorchsEquations) {
  const Tensor x = randn({2, 3});
  const Tensor h = randn({2, 4});
  const Tensor c = randn({2, 4});
  nn::RNNCell rnn(3, 4, {.nonlinearity = nn::Nonlinearity::kRelu});
  EXPECT_TRUE(close(rnn(x, h), relu(gates(rnn, "ih", x) + gates(rnn, "hh", h))));

  nn::GRUCell gru(3, 4);
  const Tensors from_x = chunk(gates(gru, "ih", x), 3, 1);
  const Tensors from_h = chunk(gates(gru, "hh", h), 3, 1);
  const Tensor z = sigmoid(from_x[1] + from_h[1]);
  EXPECT_TRUE(close(
      gru(x, h), (1 - z) * tanh(from_x[2] + sigmoid(from_x[0] + from_h[0]) * from_h[2]) + z * h));
  EXPECT_TRUE(close(gru(select(x, 0, 1)), select(gru(x), 0, 1)));

  nn::LSTMCell lstm(3, 4);
  const Tensors g = chunk(gates(lstm, "ih", x) + gates(lstm, "hh", h), 4, 1);
  const Tensor next_c = sigmoid(g[1]) * c + sigmoid(g[0]) * tanh(g[2]);
  const nn::LSTMState state = lstm(x, h, c);
  EXPECT_TRUE(close({state.h, state.c}, {sigmoid(g[3]) * tanh(next_c), next_c}));
}

TEST(Lstm, LengthsInAnyOrderMatchEachSequenceAlone) {
  nn::LSTM lstm(3, 5,
                {.num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 2});
  lstm.to(kFloat64);
  const Tensor x = randn({3, 6, 3}, kFloat64);
  const std::vector<int64_t> lengths = {2, 6, 4};
  const auto [output, h_n, c_n] = lstm(x, {}, {}, tensor(lengths));
  for (int64_t i = 0; i < 3; ++i) {
    const int64_t length = lengths[static_cast<size_t>(i)];
    const nn::LSTMOutput alone = lstm(slice(select(x, 0, i), 0, 0, length));
    EXPECT_TRUE(close({select(output, 0, i), select(h_n, 1, i), select(c_n, 1, i)},
                      {pad(alone.output, {0, 0, 0, 6 - length}), alone.h_n, alone.c_n}, 1e-12));
  }
  EXPECT_TRUE(refuses([&] { lstm(x, {}, {}, tensor<int64_t>({1, 7, 1})); }, {"7"}));
}

TEST(Lstm, HasPyTorchsParametersAndInitialisation) {
  nn::LSTM lstm(3, 100, {.num_layers = 2, .bidirectional = true, .proj_size = 7});
  EXPECT_EQ(lstm.get_parameter("weight_ih_l1_reverse").sizes(), (Shape{400, 14}));
  EXPECT_EQ(lstm.get_parameter("weight_hr_l0").sizes(), (Shape{7, 100}));
  EXPECT_NEAR(amax(abs(lstm.get_parameter("weight_hh_l0"))).item<double>(), 0.0995, 0.0005);
  EXPECT_TRUE(refuses([&] { lstm(zeros({8, 2, 32})); },
                      {"lstm: input has 32 features, but input_size is 3"}));
  EXPECT_TRUE(refuses([&] { lstm(zeros({8, 2, 3}), zeros({4, 1, 7})); }, {"h0", "[4, 2, 7]"}));
  EXPECT_TRUE(refuses([] { nn::GRU(2, 4, {.proj_size = 2}); }, {"proj_size"}));
}

TEST(Flatten, KeepsHandlesAndResultsAndHappensOnce) {
  nn::LSTM lstm(3, 5, {.num_layers = 2});
  const Tensor x = randn({4, 2, 3});
  const Tensor before = lstm(x).output;
  const Tensor handle = lstm.get_parameter("weight_hh_l1");
  lstm.flatten_parameters();
  ASSERT_TRUE(is_flat(lstm));
  const uint64_t storage = handle.storage().id();
  lstm.flatten_parameters();
  EXPECT_EQ(lstm.get_parameter("bias_ih_l0").storage().id(), storage);
  EXPECT_TRUE(close(lstm(x).output, before, 0));
  handle.add_(1);
  EXPECT_FALSE(close(lstm(x).output, before));
}

TEST(Flatten, WorksOnFakeCudaAndRefusesAMix) {
  nn::GRU mixed(3, 3);
  FakeMode fake;
  nn::GRU gru(3, 5, {.bidirectional = true});
  gru.to(kCuda);
  const uint64_t storage = gru.get_parameter("bias_hh_l0").storage().id();
  gru.flatten_parameters();
  EXPECT_TRUE(is_flat(gru));
  EXPECT_EQ(gru.get_parameter("bias_hh_l0").storage().id(), storage);
  mixed.get_parameter("bias_hh_l0") = zeros({9});
  EXPECT_TRUE(refuses([&] { mixed.flatten_parameters(); }, {"'bias_hh_l0' are fake"}));
}

TEST(Flatten, LeavesTiedWeightsTied) {
  nn::RNN rnn(4, 4);
  rnn.get_parameter("weight_hh_l0") = transpose(rnn.get_parameter("weight_ih_l0"), 0, 1);
  const Tensor x = randn({3, 4});
  const Tensor before = rnn(x).output;
  rnn.flatten_parameters();
  EXPECT_TRUE(rnn.get_parameter("weight_hh_l0").overlaps(rnn.get_parameter("weight_ih_l0")));
  EXPECT_TRUE(close(rnn(x).output, before, 0));

  nn::Module parent;
  nn::RNN& inner = parent.add("rnn", nn::RNN(4, 4));
  const Tensor& view =
      parent.add_parameter("view", slice(inner.get_parameter("weight_ih_l0"), 0, 1));
  inner.flatten_parameters();
  EXPECT_TRUE(view.overlaps(inner.get_parameter("weight_ih_l0")));
}

TEST(Flatten, IsSafeFromManyThreadsBesideForward) {
  nn::LSTM lstm(8, 8, {.num_layers = 2});
  const Tensor x = randn({4, 2, 8});
  const Tensor expected = lstm(x).output;
  std::vector<std::jthread> threads;
  threads.reserve(6);
  for (int i = 0; i < 6; ++i) {
    threads.emplace_back([&, i] {
      for (int round = 0; round < 20; ++round) {
        if (i % 2 == 1) lstm.flatten_parameters();
        EXPECT_TRUE(close(lstm(x).output, expected));
      }
    });
  }
  threads.clear();
  EXPECT_TRUE(is_flat(lstm));
}

}  // namespace
}  // namespace revenant::test
