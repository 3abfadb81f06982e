// Usage, and the subcommands that take tensor files.
#include <cmath>

#include "command.h"
#include "revenant/base/json.h"
#include "revenant/nn/nn.h"

namespace revenant::test {
namespace {

using testing::Not;

NamedTensors under(const std::string& prefix, const nn::Module& module, NamedTensors tensors = {}) {
  for (const auto& [name, tensor] : module.state_dict())
    tensors.emplace_back(prefix + name, tensor);
  return tensors;
}

TEST_F(Command, HasHelpWithAnExampleForEachSubcommand) {
  for (const std::string name : {"export", "run", "inspect", "convert", "compare", "bench"}) {
    EXPECT_THAT(done("--help").out, says(name));
    EXPECT_THAT(done(name + " --help").out,
                testing::ContainsRegex("Examples?:\n  revenant " + name));
  }
  EXPECT_THAT(done("--version").out, says("revenant 0."));
}

TEST_F(Command, ExitsWithTwoForWrongUsage) {
  EXPECT_THAT(refused("", 2), says("export"));
  EXPECT_THAT(refused("inspcet a", 2), says("Did you mean 'inspect'"));
  EXPECT_THAT(refused("export a b --batchfirst", 2), says("Did you mean '--batch-first'"));
  EXPECT_THAT(refused("run a --input b --outputs c", 2), says("Did you mean '--inputs'"));
  EXPECT_THAT(refused("convert a", 2), says("DESTINATION"));
  EXPECT_THAT(refused("inspect a --shape x=1,two", 2), says("x=1,two"));
  EXPECT_THAT(refused("bench a --state h", 2), says("OUT=IN"));
  EXPECT_THAT(refused("bench a --device tpu", 2), says("'tpu'"));
  EXPECT_THAT(refused("bench a --threads 0", 2), says("--threads"));
  EXPECT_THAT(refused("bench a --cuda-paths fusion,graph", 2), says("graph not in", "graphs"));
}

TEST_F(Command, ExportsALayerThatMatchesEager) {
  nn::LSTM lstm(3, 5,
                {.num_layers = 2, .batch_first = true, .bidirectional = true, .proj_size = 4});
  lstm.to(kFloat64);
  write("weights.npz", under("model.lstm.", lstm, {{"head.bias", ones({1})}}));
  EXPECT_THAT(done("export @weights.npz @m.RVN --batch-first --lengths --device cuda").err,
              says("'head.bias'", "C++"));
  const Tensors in = {randn({2, 6, 3}, kFloat64), randn({4, 2, 4}, kFloat64),
                      randn({4, 2, 5}, kFloat64), tensor<int64_t>({3, 6})};
  write("in.npz", {{"lengths", in[3]}, {"input", in[0]}, {"h0", in[1]}, {"c0", in[2]}});
  done("run @m.RVN --inputs @in.npz --outputs @out.npz --threads 2");
  const nn::LSTMOutput out = lstm(in[0], in[1], in[2], in[3]);
  expect_file("out.npz", {{"output", out.output}, {"h_n", out.h_n}, {"c_n", out.c_n}}, 1e-12);
}

TEST_F(Command, ExportsAHalfPrecisionCellAsAFloat32Layer) {
  nn::RNNCell cell(2, 3, {.bias = false, .nonlinearity = nn::Nonlinearity::kRelu});
  write("weights.safetensors", under("", cell.to(kFloat16)));
  cell.to(kFloat32);
  done("export @weights.safetensors @m.rvn --nonlinearity relu");
  const Tensor x = randn({1, 4, 2});
  const Tensor h = randn({1, 4, 3});
  write("in.npz", {{"input", x}, {"h0", h}});
  done("run @m.rvn --inputs @in.npz --outputs @out.npz");
  const Tensor next = unsqueeze(cell(squeeze(x, 0), squeeze(h, 0)), 0);
  expect_file("out.npz", {{"output", next}, {"h_n", next}});
}

TEST_F(Command, ExportComputesPrunedAndWeightNormedParameters) {
  nn::GRU gru(2, 3, {.bidirectional = true});
  const Tensor mask = remainder(counting({9}), 2);
  NamedTensors stored;
  for (const auto& [name, tensor] : gru.state_dict()) {
    if (name.starts_with("bias")) {
      stored.insert(stored.end(),
                    {{"gru." + name + "_orig", tensor.clone()}, {"gru." + name + "_mask", mask}});
      tensor.copy_(tensor * mask);
    } else if (name.starts_with("weight_ih")) {
      stored.insert(stored.end(), {{"gru." + name + "_g", norm(tensor, {1}, true)},
                                   {"gru." + name + "_v", tensor * 3}});
    } else {
      stored.insert(stored.end(), {{"gru.parametrizations." + name + ".original0", norm(tensor)},
                                   {"gru.parametrizations." + name + ".original1", tensor * 3}});
    }
  }
  write("weights.npz", stored);
  EXPECT_THAT(done("inspect @weights.npz").out, says("GRU(2, 3, bidirectional=True)"));
  EXPECT_THAT(done("export @weights.npz @m.rvn").err, Not(says("left out")));
  const Tensor x = randn({4, 1, 2});
  write("in.npz", {{"input", x}, {"h0", zeros({2, 1, 3})}});
  done("run @m.rvn --inputs @in.npz --outputs @out.npz");
  expect_file("out.npz", {{"output", gru(x).output}, {"h_n", gru(x).h_n}});
}

TEST_F(Command, ExportRefusesOtherTensorsThatExtendAParametersName) {
  const nn::GRU gru(2, 3, {.bias = false});
  for (const std::string name :
       {"rnn.module.weight_hh_l0_raw", "rnn.weight_hh_l0_raw", "rnn.module.weight_hh_l0_u",
        "rnn.module.bias_ih_l0_orig", "rnn.module.parametrizations.bias_hh_l0.original"}) {
    write("weights.npz", under("rnn.module.", gru, {{name, ones({9})}}));
    EXPECT_THAT(refused("export @weights.npz @m.rvn"), says("weights.npz", quote(name)));
  }
  write("weights.npz", under("rnn.", gru, {{"optimizer.weight_hh_l0.exp_avg", ones({9, 3})}}));
  EXPECT_THAT(done("export @weights.npz @m.rvn").err, says("left out", "exp_avg"));
}

TEST_F(Command, ExportSaysWhyItCannot) {
  const NamedTensors gru = under("encoder.", nn::GRU(2, 3, {.num_layers = 2}));
  write("two.npz", under("decoder.", nn::LSTM(2, 3), gru));
  EXPECT_THAT(refused("export @two.npz @m.rvn"),
              says("--prefix 'encoder.'  GRU(2, 3, num_layers=2)", "'decoder.'"));
  EXPECT_THAT(refused("export @two.npz @m.rvn --prefix encodr."), says("Did you mean 'encoder.'"));
  EXPECT_THAT(refused("export @two.npz @m.rvn --prefix encoder --nonlinearity relu"),
              says("plain RNN"));
  EXPECT_THAT(refused("export @two.npz @m.pt --prefix encoder"), says("'.pt'"));
  for (size_t i = 0; i < gru.size(); ++i) {
    NamedTensors broken = gru;
    broken[i].second = ones({7});
    write("broken.npz", broken);
    EXPECT_THAT(refused("export @broken.npz @m.rvn"), says("broken.npz", gru[i].first, "[7]"));
    broken.erase(broken.begin() + static_cast<ptrdiff_t>(i));
    write("broken.npz", broken);
    EXPECT_THAT(refused("export @broken.npz @m.rvn"), says(gru[i].first, "missing"));
  }
  write("none.npz", {{"weight", ones({1})}});
  EXPECT_THAT(refused("export @none.npz @m.rvn"), says("no RNN, GRU or LSTM", "'weight'"));
}

TEST_F(Command, InspectsATensorFile) {
  EXPECT_THAT(done("inspect tests/weights/testdata/zip_protocol_2.pt").out,
              says("views.turned            float32   [3, 2]     24  storage with views.matrix\n",
                   "same tensor as views.stepped", "Namespace"));
  write("a.safetensors", under("rnn.", nn::LSTM(2, 3), {{"\x1b[2J\n", ones({1000})}}));
  const std::string out = done("inspect @a.safetensors").out;
  EXPECT_THAT(out, says("\\x1b[2J", "4,000", "--prefix 'rnn.'  LSTM(2, 3)"));
  EXPECT_THAT(out, Not(says("\x1b")));
  const Json json = Json::parse(done("inspect @a.safetensors --json").out);
  EXPECT_EQ(json.at("tensors").array()[0].at("name").string(), "\x1b[2J\n");
  EXPECT_EQ(json.at("recurrent_modules").dump(), R"j([{"prefix":"rnn.","module":"LSTM(2, 3)"}])j");
}

TEST_F(Command, ConvertsTensorFilesOrLeavesTheDestination) {
  files.write("out.npz", "precious");
  EXPECT_THAT(refused("convert tests/weights/testdata/zip_protocol_2.pt @out.npz"),
              says("bfloat16"));
  EXPECT_THAT(refused("convert tests/weights/testdata/unusable.pt @out.npz"),
              says("sparse", "--skip-unusable"));
  EXPECT_THAT(refused("convert tests/weights/testdata/unusable.pt @out.rvn"),
              says("revenant export"));
  EXPECT_THAT(refused("convert @absent.pt @out.npz"), says("absent.pt"));
  EXPECT_EQ(read_file(files / "out.npz"), "precious");
  EXPECT_THAT(done("convert tests/weights/testdata/unusable.pt @out.npz --skip-unusable").err,
              says("left out 'meta'"));
  expect_file("out.npz", {{"fine", ones({1})}});
}

TEST_F(Command, ComparesInExecutionOrder) {
  const Tensor x = tensor({1.0F, NAN, INFINITY, 100.0F}, {2, 2});
  save_tensors({{"z", x}, {"m", x}, {"a", x}, {"ours", x}}, files / "dump.safetensors",
               {{"revenant.order", "execution"}});
  write("near.npz", {{"a", x}, {"m", x + 0.001}, {"z", x.to(kFloat64)}});
  EXPECT_THAT(done("compare @dump.safetensors @near.npz").out, says("No mismatch in 3", "'ours'"));
  write("far.npz", {{"a", zeros({4})}, {"m", x + tensor({0.0F, 0.5F})}, {"z", x}});
  for (const char* line :
       {"compare @dump.safetensors @far.npz", "compare @far.npz @dump.safetensors"}) {
    EXPECT_THAT(refused(line),
                says("first mismatch is 'm'", "0.5", "[1, 1]", "'z' agrees", "2 of 3"));
  }
  write("nan.npz", {{"z", full({2, 2}, NAN)}});
  EXPECT_THAT(refused("compare @dump.safetensors @nan.npz --tolerance 1000"), says("inf"));
  write("big.npz", {{"i", tensor({INT64_MAX})}});
  write("bigger.npz", {{"i", tensor({INT64_MAX - 1})}});
  EXPECT_THAT(refused("compare @big.npz @bigger.npz"), says("up to 1"));
  EXPECT_THAT(refused("compare @big.npz @nan.npz"), says("in common"));
}

}  // namespace
}  // namespace revenant::test
