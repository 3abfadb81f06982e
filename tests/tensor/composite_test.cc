// Functions that are spelled in other ops, against what they stand for.
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

TEST(Einsum, AgreesWithProductsAndSums) {
  const Tensor a = randn({2, 3, 4});
  const Tensor b = randn({2, 4, 5});
  const Tensor square = randn({3, 3});
  const Tensor diagonal = squeeze(gather(square, 1, reshape(arange(3), {3, 1})), 1);
  EXPECT_TRUE(close(einsum("bij,bjk->bik", {a, b}), matmul(a, b)));
  EXPECT_TRUE(close(einsum("...ij, ...jk", {a, select(b, 0, 0)}), matmul(a, select(b, 0, 0))));
  EXPECT_TRUE(close(einsum("bij,bjk->kb", {a, b}), transpose(sum(matmul(a, b), {1}), 0, 1)));
  EXPECT_TRUE(close(einsum("i...j->j...i", {a}), transpose(a, 0, 2)));
  EXPECT_TRUE(close(einsum("ii->i", {square}), diagonal));
  EXPECT_TRUE(close(einsum("ii", {square}), sum(diagonal)));
  EXPECT_TRUE(close(einsum("i,j", {diagonal, diagonal}), unsqueeze(diagonal, 1) * diagonal));
  EXPECT_TRUE(close(einsum("xi,bij,bjk->bxk", {square, a, b}), matmul(square, matmul(a, b))));
  EXPECT_TRUE(close(einsum("ij,j->i", {square, ones({1})}), sum(square, {1})));
}

TEST(Einsum, NamesWhatIsWrong) {
  const Tensor a = randn({2, 3});
  EXPECT_TRUE(refuses([&] { einsum("ij,jk", {a}); }, {"2 operands", "got 1"}));
  EXPECT_TRUE(refuses([&] { einsum("ijk", {a}); }, {"float32[2, 3]", "3 labels"}));
  EXPECT_TRUE(refuses([&] { einsum("ij->k", {a}); }, {"ij->k"}));
  EXPECT_TRUE(refuses([&] { einsum("ii", {a}); }, {"one size"}));
  EXPECT_TRUE(refuses([&] { einsum("i.j", {a}); }, {"letters"}));
}

TEST(NarrowDTypes, AreComputedWideAndRoundedOnce) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Tensor x = randn({3, 40}).to(dtype);
    const Tensor wide = x.to(kFloat32);
    EXPECT_TRUE(close(linear(x, x), linear(wide, wide).to(dtype), 0));
    EXPECT_TRUE(close(softmax(x, 1), softmax(wide, 1).to(dtype), 0));
    EXPECT_TRUE(close(x * 0.1, (wide * 0.1).to(dtype), 0));
    EXPECT_TRUE(close(argmax(x, 1), argmax(wide, 1)));
    // A 16-bit running sum would stall long before this.
    EXPECT_EQ(sum(ones({8192}, dtype)).item<float>(), 8192);
    EXPECT_TRUE(refuses([&] { linear(x, wide); }, {"one dtype"}));
  }
  EXPECT_TRUE(
      close(tensor<int8_t>({100, -128}) + tensor<int8_t>({100, -1}), tensor<int8_t>({-56, 127})));
}

TEST(SeededRandom, RepeatsForASeedAndHasItsDistribution) {
  const auto seed = [](int64_t value) { return tensor({value}, {}); };
  const Shape sizes{200, 200};
  const Tensor uniform = seeded_rand(seed(1), sizes);
  const Tensor normal = seeded_randn(seed(1), sizes);
  EXPECT_TRUE(close(seeded_rand(seed(1), sizes), uniform, 0));
  EXPECT_GE(amin(uniform).item<float>(), 0);
  EXPECT_LT(amax(uniform).item<float>(), 1);
  // Each bound is five standard errors.
  EXPECT_NEAR(mean(uniform).item<float>(), 0.5, 0.008);
  EXPECT_NEAR(mean(normal).item<float>(), 0, 0.025);
  EXPECT_NEAR(mean(normal * normal).item<float>(), 1, 0.036);
  EXPECT_NEAR(mean(slice(normal, 1, 1) * slice(normal, 1, 0, -1)).item<float>(), 0, 0.025);
  for (const int64_t other : {int64_t{0}, int64_t{2}, int64_t{-1}, (int64_t{1} << 32) + 1})
    EXPECT_NEAR(mean(normal * seeded_randn(seed(other), sizes)).item<float>(), 0, 0.025) << other;
}

TEST(Quantize, RoundsHalvesToEvenAndSaturates) {
  const Tensor scale = tensor({2.0F});
  const Tensor zero = tensor<int8_t>({1});
  const Tensor levels = quantize(tensor({1.0F, 3.0F, -5.0F, 1000.0F, -1000.0F}), scale, zero);
  EXPECT_TRUE(close(levels, tensor<int8_t>({1, 3, -1, 127, -128})));
  EXPECT_TRUE(close(dequantize(levels, scale, zero), tensor({0.0F, 4.0F, -4.0F, 252.0F, -258.0F})));
  EXPECT_TRUE(refuses([&] { dequantize(levels, ones({2})); }, {"scale", "1 or 5"}));
}

TEST(Attention, HidesWhatItsMasksSay) {
  const Tensor query = randn({2, 3, 4});
  const Tensor key = randn({2, 3, 4});
  const Tensor value = randn({2, 3, 5});
  const Tensor plain = matmul(softmax(matmul(query, transpose(key, 1, 2)) / 2, -1), value);
  EXPECT_TRUE(close(scaled_dot_product_attention(query, key, value), plain));
  const Tensor causal = scaled_dot_product_attention(query, key, value, {.is_causal = true});
  EXPECT_TRUE(close(select(causal, 1, 0), select(value, 1, 0)));
  EXPECT_TRUE(close(select(causal, 1, 2), select(plain, 1, 2)));
  const Tensor only_last =
      scaled_dot_product_attention(query, key, value, {tensor({false, false, true})});
  EXPECT_TRUE(close(select(only_last, 1, 0), select(value, 1, 2)));
  EXPECT_TRUE(
      close(scaled_dot_product_attention(query, key, value, {tensor({false})}), zeros({2, 3, 5})));
}

}  // namespace
}  // namespace revenant::test
