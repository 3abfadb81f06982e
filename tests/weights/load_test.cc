#include "revenant/nn/load.h"

#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/tests/weights/scratch.h"

namespace revenant::test {
namespace {

using testing::ElementsAre;

struct Net : nn::Module {
  nn::GRU& gru = add("gru", nn::GRU(2, 3));
  nn::Linear& head = add("head", nn::Linear(3, 1));
};

NamedTensors under(const std::string& prefix, const nn::Module& module) {
  NamedTensors tensors = module.state_dict();
  for (auto& [name, tensor] : tensors) name.insert(0, prefix);
  return tensors;
}

NamedTensors operator+(NamedTensors a, const NamedTensors& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

class Load : public testing::Test {
 protected:
  nn::LoadReport load(const NamedTensors& tensors, const nn::LoadWeightsOptions& options = {}) {
    save_tensors(tensors, scratch_ / "weights.safetensors");
    return nn::load(net_, scratch_ / "weights.safetensors", options);
  }
  bool has_weights_of(const Net& other) const {
    return spelled(net_.state_dict()) == spelled(other.state_dict());
  }

  Scratch scratch_;
  Net net_;
};

TEST_F(Load, FindsTheWeightsInACheckpoint) {
  const NamedTensors optimizer = {{"optimizer.state.0.exp_avg", ones({3})}};
  for (const std::string prefix : {"state_dict.", "module.", "model.module._orig_mod.", "0.net."}) {
    const Net trained;
    load(optimizer + under(prefix, trained));
    EXPECT_TRUE(has_weights_of(trained)) << prefix;
  }
  const Net trained;
  load(under("gru._orig_mod.", trained.gru) + under("head.module.", trained.head));
  EXPECT_TRUE(has_weights_of(trained));
}

TEST_F(Load, AsksForAPrefixWhenThereAreTwoCandidates) {
  const Net model;
  const Net average;
  const NamedTensors both = under("model.", model) + under("ema.module.", average);
  EXPECT_THAT(error_of([&] { load(both); }),
              says("weights.safetensors", "'model.'", "'ema.module.'", "prefix"));
  EXPECT_THAT(error_of([&] { load(both, {.prefix = "modle."}); }), says("'modle.'", "'model.'"));
  load(both, {.prefix = "ema"});
  EXPECT_TRUE(has_weights_of(average));
}

TEST_F(Load, ReportsEveryMismatchAndChangesNothing) {
  const std::vector<std::string> before = spelled(net_.state_dict());
  const NamedTensors tensors =
      under("gru.", Net().gru) +
      NamedTensors{{"head.weight", ones({2, 3})}, {"head.bais", ones({1})}};
  EXPECT_THAT(
      error_of([&] { load(tensors); }),
      says("weights.safetensors", "[2, 3]", "missing 'head.bias'", "unexpected 'head.bais'"));
  EXPECT_EQ(spelled(net_.state_dict()), before);
}

TEST_F(Load, RenamesDropsAndConverts) {
  const Net trained;
  const NamedTensors tensors = under("m.module.rnn.", trained.gru) +
                               NamedTensors{{"m.module.head.bias", full({1}, 2, kFloat16)},
                                            {"m.module.loss", ones({1})},
                                            {"m.module.extra", ones({1})}};
  const auto rename = [](const std::string& name) {
    if (name.starts_with("rnn.")) return "gru." + name.substr(4);
    return name == "loss" ? "" : name;
  };
  const nn::LoadReport report = load(tensors, {.strict = false, .rename = rename});
  EXPECT_THAT(report.missing, ElementsAre("head.weight"));
  EXPECT_THAT(report.unexpected, ElementsAre("extra"));
  EXPECT_EQ(spelled(net_.gru.state_dict()), spelled(trained.gru.state_dict()));
  EXPECT_EQ(spelled(net_.head.bias), "float32[1] [2]");
}

TEST_F(Load, KeepsAChildThatIsCalledModule) {
  nn::Module outer;
  const nn::Linear& inner = outer.add("module", nn::Linear(1, 1, {.bias = false}));
  const Tensor& own = outer.add_parameter("weight", zeros({1}));
  save_tensors({{"module.weight", full({1, 1}, 3)}, {"weight", full({1}, 4)}}, scratch_ / "a.npz");
  nn::load(outer, scratch_ / "a.npz");
  EXPECT_EQ(inner.weight.item<float>(), 3);
  EXPECT_EQ(own.item<float>(), 4);
}

TEST_F(Load, GivesAFakeModuleWeightsThatOutliveTheFile) {
  save_tensors(net_.state_dict(), scratch_ / "a.safetensors");
  std::optional<Net> fake;
  {
    const FakeMode mode;
    nn::load(fake.emplace(), scratch_ / "a.safetensors");
  }
  scratch_.write("a.safetensors", "training writes over it");
  EXPECT_TRUE(has_weights_of(*fake));
}

TEST_F(Load, NeedsOnlyItsOwnTensorsToBeUsable) {
  nn::Module module;
  const Tensor& fine = module.add_parameter("fine", zeros({1}));
  EXPECT_EQ(
      nn::load(module, "tests/weights/testdata/unusable.pt", {.strict = false}).unexpected.size(),
      6);
  EXPECT_EQ(fine.item<float>(), 1);
  module.add_parameter("sparse", zeros({2, 2}));
  EXPECT_THAT(
      error_of([&] { nn::load(module, "tests/weights/testdata/unusable.pt", {.strict = false}); }),
      says("'sparse' is sparse"));
}

}  // namespace
}  // namespace revenant::test
