#include <gmock/gmock.h>

#include <cmath>

#include "revenant/nn/nn.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

using testing::ElementsAre;

std::vector<std::string> keys_of(const nn::Module& module) {
  std::vector<std::string> keys;
  for (const auto& [name, tensor] : module.state_dict()) keys.push_back(name);
  return keys;
}

Tensor standardized(const Tensor& x, const std::vector<int64_t>& axes) {
  const Tensor centred = x - mean(x, axes, true);
  return centred / sqrt(mean(centred * centred, axes, true) + 1e-5);
}

TEST(Norms, FollowTheirDefinitions) {
  const Tensor x = randn({2, 6, 5});
  nn::GroupNorm group(2, 6);
  group.weight.copy_(randn({6}));
  group.bias.copy_(randn({6}));
  const Tensor grouped = reshape(standardized(reshape(x, {2, 2, 15}), {2}), x.sizes());
  EXPECT_TRUE(close(group(x), grouped * unsqueeze(group.weight, 1) + unsqueeze(group.bias, 1)));
  EXPECT_TRUE(close(nn::InstanceNorm(6)(x), standardized(x, {2})));
  EXPECT_TRUE(
      close(nn::InstanceNorm(6, {.track_running_stats = true})(x), x / std::sqrt(1 + 1e-5)));
  EXPECT_TRUE(close(nn::RMSNorm({5}, {.eps = 0.5})(x), x / sqrt(mean(x * x, {2}, true) + 0.5)));
  EXPECT_TRUE(refuses([] { nn::GroupNorm(4, 6); }, {"4 groups", "6"}));
  EXPECT_TRUE(refuses([&] { nn::InstanceNorm(5)(x); }, {"instance_norm", "float32[2, 6, 5]"}));
}

TEST(Norms, HavePyTorchsKeys) {
  EXPECT_THAT(keys_of(nn::GroupNorm(1, 2)), ElementsAre("weight", "bias"));
  EXPECT_THAT(keys_of(nn::InstanceNorm(2)), ElementsAre());
  EXPECT_THAT(keys_of(nn::InstanceNorm(2, {.affine = true, .track_running_stats = true})),
              ElementsAre("weight", "bias", "running_mean", "running_var", "num_batches_tracked"));
  EXPECT_THAT(keys_of(nn::RMSNorm({2})), ElementsAre("weight"));
}

TEST(AdaptivePooling, WindowsMayOverlap) {
  const Tensor x = tensor({1.0F, 2.0F, 6.0F, 4.0F, 5.0F}, {1, 5});
  EXPECT_TRUE(close(nn::AdaptiveAvgPool1d(3)(x), tensor({1.5F, 4.0F, 4.5F}, {1, 3})));
  EXPECT_TRUE(close(nn::AdaptiveMaxPool1d(2)(x), tensor({6.0F, 6.0F}, {1, 2})));
  const Tensor image = randn({2, 3, 4, 6});
  EXPECT_TRUE(close(nn::AdaptiveAvgPool2d({2, 1})(image), avg_pool(image, {2, 6})));
  EXPECT_EQ(nn::Upsample({.scale_factor = {2}})(image).sizes(), (Shape{2, 3, 8, 12}));
}

TEST(Convolution, PadsInEachMode) {
  const Tensor x = randn({1, 2, 5, 6});
  for (const PadMode mode : {PadMode::kReflect, PadMode::kReplicate, PadMode::kCircular}) {
    nn::Conv2d layer(2, 3, 3, {.padding = {1, 2}, .padding_mode = mode});
    EXPECT_TRUE(close(layer(x), conv(pad(x, {2, 2, 1, 1}, mode), layer.weight, layer.bias)));
  }
  EXPECT_TRUE(refuses([] { nn::ConvTranspose1d(1, 1, 1, {.padding_mode = PadMode::kReflect}); },
                      {"zeros"}));
}

TEST(MultiheadAttention, AttendsHeadByHead) {
  nn::MultiheadAttention attention(4, 2);
  attention.in_proj_bias.copy_(randn({12}));
  EXPECT_THAT(keys_of(attention),
              ElementsAre("in_proj_weight", "in_proj_bias", "out_proj.weight", "out_proj.bias"));
  const Tensor x = randn({5, 3, 4});
  const Tensors parts =
      chunk(linear(select(x, 1, 1), attention.in_proj_weight, attention.in_proj_bias), 6, 1);
  const Tensor heads = cat({scaled_dot_product_attention(parts[0], parts[2], parts[4]),
                            scaled_dot_product_attention(parts[1], parts[3], parts[5])},
                           1);
  const auto [output, weights] = attention(x, x, x);
  EXPECT_TRUE(close(select(output, 1, 1), attention.out_proj(heads)));
  EXPECT_TRUE(close(sum(weights, {2}), ones({3, 5})));
  const Tensor row = select(x, 1, 1);
  EXPECT_TRUE(close(attention(row, row, row).output, select(output, 1, 1)));
}

TEST(MultiheadAttention, MaskedKeysAreAsGoodAsAbsent) {
  nn::MultiheadAttention attention(4, 2, {.kdim = 3, .vdim = 2, .batch_first = true});
  EXPECT_THAT(keys_of(attention), ElementsAre("q_proj_weight", "k_proj_weight", "v_proj_weight",
                                              "in_proj_bias", "out_proj.weight", "out_proj.bias"));
  const Tensor query = randn({1, 2, 4});
  const Tensor key = randn({1, 3, 3});
  const Tensor value = randn({1, 3, 2});
  const Tensor expected = attention(query, slice(key, 1, 0, 2), slice(value, 1, 0, 2)).output;
  const Tensor last = tensor({false, false, true}, {1, 3});
  EXPECT_TRUE(close(attention(query, key, value, {.key_padding_mask = last}).output, expected));
  EXPECT_TRUE(
      close(attention(query, key, value, {.attn_mask = expand(last, {2, 3})}).output, expected));
  EXPECT_TRUE(
      refuses([&] { attention(query, key, value, {.attn_mask = last}); }, {"attn_mask", "[2, 3]"}));
}

}  // namespace
}  // namespace revenant::test
