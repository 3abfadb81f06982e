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

// Loads the one parameter "layer.weight" from `pieces`, inside a training checkpoint.
std::string weight_from(const Shape& sizes, NamedTensors pieces, bool strict = true) {
  nn::Module model;
  const Tensor& weight = model.add("layer", nn::Module()).add_parameter("weight", zeros(sizes));
  for (auto& [name, tensor] : pieces) name.insert(0, "state_dict.layer._orig_mod.");
  pieces.emplace_back("optimizer.layer.weight.exp_avg", ones(sizes));
  const Scratch scratch;
  save_tensors(pieces, scratch / "w.safetensors");
  const std::string error =
      error_of([&] { nn::load(model, scratch / "w.safetensors", {.strict = strict}); });
  return error == "(no error)" ? text(weight.to_vector<float>()) : error;
}

Tensor matrix(const std::vector<float>& values) { return tensor(values, Shape{2, 2}); }

TEST(LoadPieces, APrunedParameterIsMasked) {
  for (const DType dtype : {kFloat16, kBool}) {
    EXPECT_EQ(weight_from({2, 2}, {{"weight_orig", matrix({1, 2, 3, 4}).to(kFloat16)},
                                   {"weight_mask", matrix({1, 0, 0, 1}).to(dtype)}}),
              "[1, 0, 0, 4]");
  }
}

TEST(LoadPieces, WeightNormFindsItsAxisFromTheMagnitude) {
  for (const auto& [g, v] :
       {std::pair{"weight_g", "weight_v"},
        {"parametrizations.weight.original0", "parametrizations.weight.original1"}}) {
    const Tensor magnitude = tensor({10.F, 20.F});
    EXPECT_EQ(weight_from({2, 2}, {{g, reshape(magnitude, {2, 1})}, {v, matrix({3, 4, 0, -2})}}),
              "[6, 8, 0, -20]");
    EXPECT_EQ(weight_from({2, 2}, {{g, reshape(magnitude, {1, 2})}, {v, matrix({3, 0, 4, -2})}}),
              "[6, 0, 8, -20]");
    EXPECT_EQ(weight_from({2, 2}, {{g, full({}, 10)}, {v, matrix({1, 2, 2, 4})}}), "[2, 4, 4, 8]");
    EXPECT_EQ(weight_from({2}, {{g, magnitude}, {v, tensor({4.F, -2.F})}}), "[10, -20]");
    EXPECT_THAT(weight_from({2, 2}, {{g, magnitude}, {v, ones({2, 2})}}), says(g, "is [2], but"));
    EXPECT_THAT(weight_from({2, 2}, {{g, ones({2, 2})}, {v, ones({2, 2})}}), says(g, "one axis"));
  }
}

TEST(LoadPieces, APieceMayItselfBePruned) {
  EXPECT_EQ(weight_from({2, 2}, {{"weight_g", full({}, 10)},
                                 {"weight_v_orig", matrix({3, 9, 9, 4})},
                                 {"weight_v_mask", matrix({1, 0, 0, 1})}}),
            "[6, 0, 0, 8]");
}

TEST(LoadPieces, OtherPiecesAreRefusedByNameEvenIfNotStrict) {
  for (const std::vector<std::string>& names : std::vector<std::vector<std::string>>{
           {"weight", "weight_raw"},
           {"weight", "weight.scale"},
           {"weight", "weight_mask"},
           {"weight", "weight_orig", "weight_mask"},
           {"weight_orig"},
           {"weight_orig", "weight_v", "weight_u"},
           {"weight_orig", "weight_mask", "weight_u"},
           {"parametrizations.weight.original"},
           {"parametrizations.weight.original", "parametrizations.weight.0._u"},
           {"parametrizations.weight.original0", "parametrizations.weight.original1",
            "parametrizations.weight.original2"}}) {
    NamedTensors pieces;
    for (const std::string& name : names) pieces.emplace_back(name, ones({2}));
    EXPECT_THAT(weight_from({2}, pieces, false), says("w.safetensors", names.back() + "'"));
  }
  EXPECT_THAT(weight_from({2}, {{"weight_orig", ones({2})}, {"weight_mask", ones({1})}}),
              says("weight_mask", "is [1], but must be [2]"));
}

TEST_F(Load, RefusesAPieceThatLiesOutsideAWrapper) {
  const NamedTensors tensors =
      under("m.module.", Net()) + NamedTensors{{"m.gru.weight_hh_l0_raw", ones({9, 3})}};
  EXPECT_THAT(error_of([&] { load(tensors); }), says("'m.gru.weight_hh_l0_raw'"));
}

TEST_F(Load, OtherLayersAndDirectionsAreNotPieces) {
  nn::GRU two_layers(2, 3, {.num_layers = 2});
  const nn::GRU larger(2, 3, {.num_layers = 11});
  save_tensors(larger.state_dict() + NamedTensors{{"weight_ih_l0_reverse", ones({9, 2})}},
               scratch_ / "a.npz");
  EXPECT_THAT(nn::load(two_layers, scratch_ / "a.npz", {.strict = false}).unexpected,
              testing::IsSupersetOf({"weight_ih_l10", "weight_ih_l0_reverse"}));
  EXPECT_EQ(spelled(two_layers.get_parameter("weight_ih_l1")),
            spelled(at(larger.state_dict(), "weight_ih_l1")));
}

TEST_F(Load, AModuleThatDeclaresThePiecesGetsThemAsTheyAre) {
  nn::Module module;
  module.add_parameter("weight", zeros({1}));
  module.add_buffer("weight_mask", zeros({1}));
  const NamedTensors tensors = {{"weight", full({1}, 2)}, {"weight_mask", full({1}, 3)}};
  save_tensors(tensors, scratch_ / "a.npz");
  nn::load(module, scratch_ / "a.npz");
  EXPECT_EQ(spelled(module.state_dict()), spelled(tensors));
}

TEST_F(Load, NeedsNoBatchCounter) {
  const NamedTensors whole = nn::BatchNorm(2).state_dict();
  save_tensors({whole.begin(), whole.end() - 1}, scratch_ / "a.npz");
  nn::BatchNorm real(2);
  EXPECT_THAT(nn::load(real, scratch_ / "a.npz").missing, ElementsAre());
  std::optional<nn::BatchNorm> fake;
  {
    const FakeMode mode;
    nn::load(fake.emplace(2), scratch_ / "a.npz");
  }
  EXPECT_EQ(spelled(fake->state_dict()), spelled(whole));
}

}  // namespace
}  // namespace revenant::test
