#include "tests/export/trace/exporting.h"

namespace revenant::test {
namespace {

struct Flattening : nn::Module {
  nn::LSTM& lstm = add("lstm", nn::LSTM(3, 4, {.num_layers = 2, .batch_first = true}));

  nn::LSTMOutput forward(const Tensor& x) {
    lstm.flatten_parameters();
    return lstm(x);
  }
};

template <typename Make>
void check_exports_every_way(const Make& make, const Shape& sizes) {
  auto real = make();
  const Tensor x = randn(sizes);
  const Program from_real = trace(real, {Input("x", x)});
  Tensors eager;
  for (const auto& [name, output] : internal::named_outputs(real.forward(x)))
    eager.push_back(output);
  EXPECT_EQ(from_real.node_count(), 1);
  EXPECT_TRUE(gives(from_real, {x}, eager));
  for (const Device device : {kCpu, kCuda}) {
    const Program program = [&] {
      const FakeMode fake;
      auto model = make();
      model.to(device);
      return trace(model, {Input("x", sizes, device)});
    }();
    EXPECT_EQ(program.device(), device);
    EXPECT_EQ(program.node_count(), 1);
    EXPECT_TRUE(gives(reloaded(program).with_weights(real.state_dict()).to(kCpu), {x}, eager));
  }
}

TEST(RecurrentExport, SixModelsFromRealFakeCpuAndFakeCuda) {
  const nn::RecurrentOptions options{.batch_first = true};
  check_exports_every_way([&] { return nn::RNN(16, 16, options); }, {1024, 20, 16});
  check_exports_every_way([&] { return nn::GRU(16, 16, options); }, {1024, 20, 16});
  check_exports_every_way([&] { return nn::LSTM(16, 16, options); }, {1024, 20, 16});
  check_exports_every_way([&] { return nn::LSTM(4, 5, options); }, {2, 3, 4});
  check_exports_every_way([&] { return nn::GRU(4, 5, options); }, {2, 3, 4});
  check_exports_every_way([] { return Flattening(); }, {1, 5, 3});
}

TEST(RecurrentExport, ARealModuleIsLeftUntouched) {
  Flattening model;
  const uint64_t storage = model.lstm.get_parameter("weight_hh_l1").storage().id();
  const Program program = trace(model, {Input("x", batch_time(3))});
  EXPECT_EQ(model.lstm.get_parameter("weight_hh_l1").storage().id(), storage);
  EXPECT_EQ(at(program.state_dict(), "lstm.weight_hh_l1").storage().id(), storage);
}

TEST(Pitfall, DynamicLengthIsOneNodeAtAnyLength) {
  const auto check = [](auto module) {
    const Program program = trace(module, {Input("x", {Dim("time"), 2, 3})});
    EXPECT_EQ(program.node_count(), 1);
    for (const int64_t length : {0, 1, 37}) {
      const Tensor x = randn({length, 2, 3});
      EXPECT_TRUE(close(Interpreter(program).run({x})[0], module(x).output));
    }
  };
  check(nn::RNN(3, 4));
  check(nn::GRU(3, 4));
  check(nn::LSTM(3, 4));
}

TEST(Pitfall, AnExampleOfSizeZeroOrOneFixesNothing) {
  nn::GRU gru(3, 4, {.batch_first = true});
  const auto forward = [&](const Tensor& x) {
    return gru(x, zeros({1, x.size(0), 4})).output + sum(x, {2}, true);
  };
  for (const int64_t size : {0, 1}) {
    const Program program = trace(
        gru, forward, {Input("x", zeros({size, size, 3}), {{0, Dim("batch")}, {1, Dim("time")}})});
    const Tensor x = randn({5, 7, 3});
    EXPECT_TRUE(gives(program, {x}, {forward(x)}));
  }
}

TEST(Pitfall, TheGraphDoesNotGrowWithLength) {
  nn::LSTM lstm(3, 4);
  const auto graph_at = [&](int64_t length) {
    return to_string(trace(lstm, {Input("x", zeros({length, 1, 3}), {{0, Dim("time")}})}));
  };
  EXPECT_EQ(graph_at(20), graph_at(200));
}

TEST(Pitfall, LengthsAreAnInput) {
  nn::GRU gru(3, 4, {.batch_first = true, .bidirectional = true});
  const auto forward = [&](const Tensor& x, const Tensor& lengths) {
    return gru(x, {}, lengths).h_n;
  };
  const Program program =
      trace(gru, forward, {Input("x", batch_time(3)), Input("lengths", {Dim("batch")}, kInt64)});
  const Tensors inputs = {randn({3, 5, 3}), tensor<int64_t>({2, 5, 1})};
  EXPECT_TRUE(gives(program, inputs, {forward(inputs[0], inputs[1])}));
}

TEST(Pitfall, OneExampleForTwoInputsDoesNotMergeThem) {
  nn::LSTM lstm(3, 4);
  const Tensor x = randn({5, 1, 3});
  const Tensor zero = zeros({1, 1, 4});
  const Program program = trace(lstm, {Input("x", x), Input("h0", zero), Input("c0", zero)});
  const Tensors inputs = {x, randn({1, 1, 4}), randn({1, 1, 4})};
  const auto [output, h_n, c_n] = lstm(x, inputs[1], inputs[2]);
  EXPECT_TRUE(gives(program, inputs, {output, h_n, c_n}));
}

struct LanguageModel : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(100, 8));
  nn::Linear& decode = add("decode", nn::Linear(8, 100, {.bias = false}));

  LanguageModel() { decode.weight = embed.weight; }
  Tensor forward(const Tensor& tokens) { return decode(embed(tokens)); }
};

TEST(Pitfall, ATieIsOneTensorWithTwoNames) {
  const Tensor table = randn({100, 8});
  LanguageModel model;
  model.to(kMeta).to(kFloat64).to(kFloat32);
  const Program empty = reloaded(trace(model, {Input("tokens", {Dim("time")}, kInt64, kMeta)}));
  EXPECT_EQ(empty.parameter_bytes(), 3200);
  EXPECT_TRUE(refuses(
      [&] { (void)empty.with_weights({{"embed.weight", table}, {"decode.weight", table + 1}}); },
      {"tied"}));
  const Program program = reloaded(empty.with_weights({{"decode.weight", table}}));
  EXPECT_TRUE(
      at(program.state_dict(), "embed.weight").is_same(at(program.state_dict(), "decode.weight")));
  model.load_state_dict({{"embed.weight", table}, {"decode.weight", table.clone()}});
  EXPECT_TRUE(model.embed.weight.is_same(model.decode.weight));
  EXPECT_TRUE(gives(program, {arange(3)}, {model.forward(arange(3))}));
}

TEST(Pitfall, FakeCudaWeightsExportSaveAndAreGivenLater) {
  const Program program = [] {
    const FakeMode fake;
    nn::LSTM lstm(3, 4);
    lstm.to(kCuda);
    EXPECT_TRUE(refuses([&] { lstm.get_parameter("weight_ih_l0").data_ptr(); }, {"fake"}));
    return trace(lstm, {Input("x", {Dim("time"), 1, 3}, kCuda)});
  }();
  const Program loaded = reloaded(program);
  EXPECT_EQ(loaded.missing_weights().size(), 4);
  EXPECT_TRUE(refuses([&] { Interpreter(loaded.to(kCpu)); },
                      {"'weight_ih_l0'", "'bias_hh_l0'", "with_weights"}));
  EXPECT_TRUE(refuses([&] { Model(loaded.with_weights(nn::LSTM(3, 4).state_dict())); },
                      {"cuda:0", "to(kCpu)"}));
}

}  // namespace
}  // namespace revenant::test
