#include <cmath>

#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

Tensor ints(std::initializer_list<int64_t> values) { return tensor(values); }
Tensor grid() { return reshape(arange(6), {2, 3}); }

TEST(Functions, PromoteAsPyTorchDoes) {
  EXPECT_EQ((ones({1}, kInt32) + 1).dtype(), kInt32);
  EXPECT_EQ((ones({1}, kInt32) + 1.5).dtype(), kFloat32);
  EXPECT_EQ((ones({1}) + ones({}, kFloat64)).dtype(), kFloat32);
  EXPECT_EQ((ones({1}) + ones({1}, kFloat64)).dtype(), kFloat64);
  EXPECT_EQ(sum(ones({2}, kBool)).dtype(), kInt64);
  EXPECT_TRUE(close(ints({3}) / 2, tensor({1.5F})));
  EXPECT_TRUE(close(ones({1}, kFloat64) * 0.1, tensor({0.1}), 0));
  EXPECT_TRUE((ones({1}, kUInt8) < 256).item<bool>());
}

TEST(Functions, Broadcast) {
  EXPECT_TRUE(close(grid() + reshape(ints({10, 20}), {2, 1}),
                    reshape(ints({10, 11, 12, 23, 24, 25}), {2, 3})));
  EXPECT_TRUE(close(where(ints({1, 5}) > 2, 7, ints({0, 0})), ints({0, 7})));
  EXPECT_TRUE(refuses([] { return grid() + ints({1, 2}); }, {"add", "[2, 3]", "[2]"}));
}

TEST(Functions, ReshapeIsAViewWhereItCanBe) {
  const Tensor x = reshape(arange(24), {2, 3, 4});
  EXPECT_TRUE(reshape(slice(x, 2, 0, 2), {6, 2}).is_alias_of(x));
  EXPECT_FALSE(reshape(transpose(x, 0, 1), {-1}).is_alias_of(x));
  EXPECT_TRUE(close(flatten(transpose(grid(), 0, 1)), ints({0, 3, 1, 4, 2, 5})));
  EXPECT_TRUE(refuses([&] { reshape(x, {5, -1}); }, {"24", "[5, -1]"}));
}

TEST(Functions, SliceAsPythonDoes) {
  const Tensor x = arange(7);
  EXPECT_TRUE(close(slice(x, 0, -3), ints({4, 5, 6})));
  EXPECT_TRUE(close(slice(x, 0, -99, 99, 3), ints({0, 3, 6})));
  EXPECT_EQ(slice(x, 0, 5, 2).numel(), 0);
  EXPECT_TRUE(close(flip(slice(x, 0, 1, 4), {0}), ints({3, 2, 1})));
  EXPECT_EQ(select(x, 0, -1).item<int>(), 6);
  EXPECT_TRUE(refuses([&] { select(x, 0, 7); }, {"select", "7"}));
  EXPECT_EQ(chunk(arange(6), 4).size(), 3);
  EXPECT_TRUE(close(unfold(x, 0, 3, 4), reshape(ints({0, 1, 2, 4, 5, 6}), {2, 3})));
  EXPECT_TRUE(close(arange(7, 0, -3), ints({7, 4, 1})));
}

TEST(Functions, PadInEveryModeBeyondTheLength) {
  const Tensor x = ints({1, 2, 3});
  EXPECT_TRUE(close(pad(x, {2, -1}, PadMode::kConstant, 9), ints({9, 9, 1, 2})));
  EXPECT_TRUE(close(pad(x, {5, 3}, PadMode::kReflect), ints({2, 1, 2, 3, 2, 1, 2, 3, 2, 1, 2})));
  EXPECT_TRUE(close(pad(x, {2, 1}, PadMode::kReplicate), ints({1, 1, 1, 2, 3, 3})));
  EXPECT_TRUE(close(pad(x, {4, 4}, PadMode::kCircular), ints({3, 1, 2, 3, 1, 2, 3, 1, 2, 3, 1})));
  EXPECT_TRUE(close(flatten(pad(grid(), {1, 0, 0, 1}, PadMode::kReflect)),
                    ints({1, 0, 1, 2, 4, 3, 4, 5, 1, 0, 1, 2})));
}

TEST(Functions, JoinAndIndex) {
  EXPECT_TRUE(close(flatten(stack({ints({1, 2}), ints({3, 4})}, 1)), ints({1, 3, 2, 4})));
  EXPECT_TRUE(close(flatten(tile(ints({1, 2}), {2, 2})), ints({1, 2, 1, 2, 1, 2, 1, 2})));
  const Tensor index = reshape(ints({2, 0}), {2, 1});
  EXPECT_TRUE(close(flatten(gather(grid(), 1, index)), ints({2, 3})));
  EXPECT_TRUE(close(flatten(scatter(grid(), 1, index, index + 7)), ints({0, 1, 9, 7, 4, 5})));
  EXPECT_TRUE(refuses([] { embedding(ints({-1}), grid()); }, {"-1"}));
  EXPECT_TRUE(refuses([] { cat({grid(), reshape(grid(), {3, 2})}); }, {"[3, 2]", "[2, 3]"}));
}

TEST(Functions, Reduce) {
  EXPECT_TRUE(close(sum(grid(), {0}), ints({3, 5, 7})));
  EXPECT_TRUE(close(flatten(cumsum(grid(), 1)), ints({0, 1, 3, 3, 7, 12})));
  EXPECT_TRUE(close(argmin(grid(), 1), ints({0, 0})));
  EXPECT_TRUE(close(topk(ints({4, 9, 1}), 2).indices, ints({1, 0})));
  EXPECT_TRUE(close(softmax(tensor({1000.0F, 1000 + std::log(3.0F)}), 0), tensor({0.25F, 0.75F})));
  EXPECT_FLOAT_EQ(norm(tensor({3.0F, 4.0F})).item<float>(), 5);
  EXPECT_FALSE(all(grid()).item<bool>());
  EXPECT_TRUE(refuses([] { amax(zeros({0})); }, {"empty"}));
}

TEST(Functions, Layers) {
  EXPECT_TRUE(close(matmul(grid(), ints({1, 0, -1})), ints({-2, -2})));
  const Tensor signal = tensor({1.0F, 2.0F, 3.0F, 4.0F}, {1, 4});
  const Tensor taps = tensor({1.0F, 10.0F}, {1, 1, 2});
  EXPECT_TRUE(close(conv(signal, taps, {}, {.stride = 2, .padding = 1}),
                    tensor({10.0F, 32.0F, 4.0F}, {1, 3})));
  EXPECT_TRUE(
      close(conv_transpose(signal, taps), tensor({1.0F, 12.0F, 23.0F, 34.0F, 40.0F}, {1, 5})));
  EXPECT_TRUE(close(max_pool(signal, {3}, {.ceil_mode = true}), tensor({3.0F, 4.0F}, {1, 2})));
  EXPECT_TRUE(close(avg_pool(signal, {2}, {.padding = 1}), tensor({0.5F, 2.5F, 2.0F}, {1, 3})));
  EXPECT_TRUE(close(layer_norm(tensor({1.0F, 3.0F}), {2}), tensor({-1.0F, 1.0F})));
  EXPECT_TRUE(close(prelu(-signal, tensor({0.0F, 1.0F, 2.0F, 3.0F})),
                    tensor({0.0F, -2.0F, -6.0F, -12.0F}, {1, 4})));
}

}  // namespace
}  // namespace revenant::test
