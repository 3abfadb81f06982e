#include "revenant/nn/nn.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

Tensor floats(const std::vector<float>& values, const Shape& sizes) {
  return tensor(values, sizes);
}

TEST(Layers, ActivationsApplyTheFunctionOfTheirName) {
  const Tensor x = randn({3, 4}) * 3;
  EXPECT_TRUE(close(
      {nn::ReLU()(x), nn::Sigmoid()(x), nn::Tanh()(x), nn::SiLU()(x), nn::Softplus()(x),
       nn::Hardsigmoid()(x), nn::Hardswish()(x), nn::LeakyReLU(0.3)(x), nn::ELU(2)(x),
       nn::Softmax(0)(x), nn::LogSoftmax(1)(x), nn::Flatten(0)(x), nn::Lambda(neg)(x),
       nn::Dropout()(x)},
      {relu(x), sigmoid(x), tanh(x), silu(x), softplus(x), hardsigmoid(x), hardswish(x),
       leaky_relu(x, 0.3), elu(x, 2), softmax(x, 0), log_softmax(x, 1), reshape(x, {12}), -x, x},
      0));
  EXPECT_NEAR(nn::GELU()(ones({})).item<double>(), 0.8413447, 1e-6);
  EXPECT_NEAR(nn::GELU(GeluApproximation::kTanh)(ones({})).item<double>(), 0.8411920, 1e-6);
}

TEST(Layers, PoolsRunOverTheirOwnNumberOfAxes) {
  const Tensor x = reshape(arange(8), {1, 2, 4}).to(kFloat32);
  EXPECT_TRUE(close(nn::MaxPool1d(2)(x), floats({1, 3, 5, 7}, {1, 2, 2})));
  EXPECT_TRUE(close(nn::AvgPool1d(3, {.stride = 1})(x), floats({1, 2, 5, 6}, {1, 2, 2})));
  EXPECT_TRUE(close(nn::MaxPool2d(2)(x), floats({5, 7}, {1, 1, 2})));
  EXPECT_TRUE(close(nn::AvgPool2d({2, 1})(x), floats({2, 3, 4, 5}, {1, 1, 4})));
  EXPECT_TRUE(refuses([&] { nn::AvgPool1d(2, {.dilation = 2})(x); }, {"dilation", "max_pool"}));
}

TEST(Layers, ATransposedConvolutionSpreadsEachElement) {
  nn::ConvTranspose2d layer(1, 1, {1, 2}, {.stride = {1, 2}, .bias = false});
  layer.weight.copy_(floats({1, 10}, {2}));
  EXPECT_TRUE(close(layer(floats({2, 3}, {1, 1, 2})), floats({2, 20, 3, 30}, {1, 1, 4})));
}

TEST(Layers, ThePaddingRowStartsAsZeros) {
  const nn::Embedding table(3, 2, {.padding_idx = -1});
  EXPECT_TRUE(close(any(table.weight, {1}), tensor({true, true, false})));
}

TEST(ModuleList, NamesItsItemsByPosition) {
  nn::ModuleList<> list;
  list.append(nn::ReLU());
  const nn::BatchNorm& norm = list.append(nn::BatchNorm(2));
  list.get_buffer("1.running_mean") = ones({2});
  EXPECT_EQ(&list[1], &norm);
  Tensor x = floats({-1, 3}, {1, 2});
  for (nn::Layer& layer : list) x = layer(x);
  EXPECT_TRUE(close(x, floats({-1, 2}, {1, 2})));
  EXPECT_TRUE(refuses([&] { list[2]; }, {"index 2", "2 modules"}));
}

}  // namespace
}  // namespace revenant::test
