#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

struct Tied : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(5, 3));
  nn::Linear& decode = add("decode", nn::Linear(3, 5));
  nn::Linear& back = add("back", nn::Linear(5, 3, {.bias = false}));
  Tensor& memory = add_buffer("memory", full({2}, 7), false);

  Tied() {
    decode.weight = embed.weight;
    back.weight = transpose(embed.weight, 0, 1);
  }
  bool is_tied() const {
    return decode.weight.is_same(embed.weight) &&
           transpose(back.weight, 0, 1).is_same(embed.weight);
  }
};

std::string names(const NamedTensors& tensors) {
  std::string out;
  for (const auto& [name, tensor] : tensors) out += name + " ";
  return out;
}

NamedTensors copied(NamedTensors state) {
  for (auto& [name, tensor] : state) tensor = tensor.clone();
  return state;
}

TEST(Module, UsesPyTorchsNames) {
  const nn::Sequential model(nn::Conv2d(2, 4, {1, 3}, {.groups = 2}), nn::BatchNorm(4),
                             nn::Dropout(), nn::PReLU(), nn::LayerNorm({3, 2}));
  EXPECT_EQ(names(model.state_dict()),
            "0.weight 0.bias 1.weight 1.bias 1.running_mean 1.running_var 1.num_batches_tracked "
            "3.weight 4.weight 4.bias ");
  EXPECT_EQ(at(model.state_dict(), "0.weight").sizes(), (Shape{4, 1, 1, 3}));
  EXPECT_EQ(nn::ConvTranspose1d(4, 6, 3, {.groups = 2}).weight.sizes(), (Shape{4, 3, 3}));
  EXPECT_EQ(names(Tied().named_buffers()), "memory ");
  EXPECT_TRUE(
      refuses([] { Tied().get_parameter("embed.wieght"); }, {"Did you mean 'embed.weight'"}));
}

TEST(Module, TiesAndHandlesSurviveConversion) {
  Tied model;
  const Tensor handle = model.embed.weight;
  const Tensor before = handle.clone();
  model.to(kFloat64);
  EXPECT_TRUE(model.is_tied());
  EXPECT_TRUE(close(handle, before.to(kFloat64), 0));
  const FakeMode fake;
  model.to(kCuda);
  EXPECT_TRUE(model.is_tied() && handle.is_fake() && handle.device() == kCuda);
}

TEST(Module, AStateDictKeepsItsValuesWhenTheModuleMoves) {
  Tied model;
  const Tensor before = model.embed.weight.clone();
  const NamedTensors state = model.state_dict();
  EXPECT_TRUE(at(state, "embed.weight").is_same(model.embed.weight));
  model.to(kMeta);
  model.load_state_dict(state);
  EXPECT_TRUE(model.is_tied());
  EXPECT_TRUE(close(model.embed.weight, before, 0));
}

// Assigning to a view would write nothing.
static_assert(!std::is_assignable_v<Tensor, Tensor>);

TEST(Module, AFakeOneTakesItsWeightsWithoutACopy) {
  const NamedTensors state = copied(Tied().state_dict());
  std::optional<FakeMode> fake(std::in_place);
  Tied model;
  fake.reset();
  model.load_state_dict(state);
  EXPECT_TRUE(model.is_tied());
  EXPECT_TRUE(close(model.embed.weight, at(state, "embed.weight"), 0));
  EXPECT_TRUE(model.decode.bias.is_alias_of(at(state, "decode.bias")));
  EXPECT_TRUE(close(model.memory, full({2}, 7)));
}

TEST(Module, LoadingSharedValuesTiesNothing) {
  nn::LayerNorm model({3});
  model.to(kMeta);
  const Tensor value = ones({3});
  model.load_state_dict({{"weight", value}, {"bias", value}});
  EXPECT_FALSE(model.weight.overlaps(model.bias));
}

TEST(Module, TwoValuesForOneTieAreRefused) {
  for (const char* name : {"decode.weight", "back.weight"}) {
    Tied model;
    const Tensor before = model.embed.weight.clone();
    const NamedTensors state = copied(Tied().state_dict());
    at(state, name).add_(1);
    EXPECT_TRUE(refuses([&] { model.load_state_dict(state); }, {"tied", "different values"}));
    EXPECT_TRUE(close(model.embed.weight, before, 0));
  }
}

TEST(Module, AMismatchIsOneReportAndChangesNothing) {
  nn::Sequential model(nn::Linear(2, 2), nn::PReLU());
  const NamedTensors state = {
      {"0.wieght", ones({2, 2})}, {"0.bias", ones({3})}, {"1.weight", ones({1}, kFloat64)}};
  EXPECT_TRUE(refuses([&] { model.load_state_dict(state); },
                      {"missing '0.weight' (is it '0.wieght'?)", "unexpected '0.wieght'",
                       "'0.bias' is float32[3], but must be float32[2]"}));
  EXPECT_EQ(model.get_parameter("1.weight").item<float>(), 0.25);
  const nn::LoadReport report = model.load_state_dict(
      state, {.strict = false,
              .rename = [](const std::string& name) { return name == "0.bias" ? "" : name; }});
  EXPECT_EQ(report.missing, (std::vector<std::string>{"0.weight", "0.bias"}));
  EXPECT_EQ(model.get_parameter("1.weight").item<float>(), 1);
}

}  // namespace
}  // namespace revenant::test
