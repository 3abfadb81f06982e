// Whole models: eager, exported, and saved then loaded.
#include <filesystem>
#include <thread>

#include "revenant/export/rvn.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/interpreter.h"
#include "revenant/runtime/streaming.h"
#include "revenant/tests/cuda/on_device.h"

namespace revenant::cuda {
namespace {

using ::testing::HasSubstr;
using Models = OnDevice;

template <typename Layer>
struct Wrapper : nn::Module {
  Wrapper(int64_t features, int64_t hidden)
      : layer(add("layer", Layer(features, hidden, {.batch_first = true}))) {}

  Tensors forward(const Tensor& x) { return all_of(layer(x)); }

  Layer& layer;
};

struct FlatteningLstm : nn::Module {
  nn::LSTM& lstm = add("lstm", nn::LSTM(3, 4, {.num_layers = 2, .batch_first = true}));

  Tensors forward(const Tensor& x) {
    lstm.flatten_parameters();
    return all_of(lstm(x));
  }
};

template <typename Net>
void check_every_way(Net model, const Tensor& example) {
  const Tensors expected = model.forward(example);
  const Tensor x = example.to(kCuda);
  model.to(kCuda);
  expect_same(model.forward(x), expected);

  const Program program = trace(model, {Input("x", x)});
  expect_same(Interpreter(program).run({x}), expected);
  expect_same(Session(Model(program)).run({x}), expected);

  const std::filesystem::path path = ::testing::TempDir() + "/cuda_model.rvn";
  save(program, path);
  const Program loaded = load(path);
  expect_same(Session(Model(loaded.to(kCuda))).run({x}), expected);
  expect_same(moved(Session(Model(loaded.to(kCpu))).run({example}), kCuda), expected);
  std::filesystem::remove(path);
}

TEST_F(Models, AStreamKeepsItsQueuesOnTheDevice) {
  const Tensor taps = randn({2, 2, 3});
  const auto forward = [&](const Tensor& x) {
    const Tensor causal = tanh(conv(pad(x, {8, 0}), taps, {}, {.dilation = 4}));
    return x + conv(causal, taps, {}, {.padding = 1});
  };
  const Tensor x = randn({1, 2, 600});
  const Program offline = trace(forward, {Input("x", x, {{2, Dim("time")}})});
  Session session{Model(streaming(offline, "x", 2).to(kCuda))};
  Tensors parts;
  for (int64_t start = 0; start < 600; start += 30)
    parts.push_back(session.run({narrow(x, 2, start, 30).to(kCuda)})[0]);
  EXPECT_TRUE(session.is_finite());
  parts.push_back(session.finish()[0]);
  expect_same(cat(parts, 2), forward(x));
}

TEST_F(Models, LargeBatchRnn) { check_every_way(Wrapper<nn::RNN>(16, 16), randn({1024, 20, 16})); }
TEST_F(Models, LargeBatchGru) { check_every_way(Wrapper<nn::GRU>(16, 16), randn({1024, 20, 16})); }
TEST_F(Models, LargeBatchLstm) {
  check_every_way(Wrapper<nn::LSTM>(16, 16), randn({1024, 20, 16}));
}
TEST_F(Models, SmallLstm) { check_every_way(Wrapper<nn::LSTM>(4, 5), randn({2, 3, 4})); }
TEST_F(Models, SmallGru) { check_every_way(Wrapper<nn::GRU>(4, 5), randn({2, 3, 4})); }
TEST_F(Models, LstmThatFlattensInForward) { check_every_way(FlatteningLstm(), randn({1, 5, 3})); }

struct EveryLayer : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(10, 6));
  nn::Conv1d& down = add("down", nn::Conv1d(6, 4, 3, {.stride = 2, .padding = 1}));
  nn::BatchNorm& batch_norm = add("batch_norm", nn::BatchNorm(4));
  nn::PReLU& prelu = add("prelu", nn::PReLU(4));
  nn::ConvTranspose1d& up = add("up", nn::ConvTranspose1d(4, 5, 2, {.stride = 2}));
  nn::LayerNorm& norm = add("norm", nn::LayerNorm({5}));
  nn::LSTMCell& cell = add("cell", nn::LSTMCell(5, 7));
  nn::Linear& head = add("head", nn::Linear(7, 3));

  Tensors forward(const Tensor& tokens) {
    const Tensor frames = up(prelu(batch_norm(down(transpose(embed(tokens), 1, 2)))));
    return {log_softmax(head(cell(mean(norm(transpose(max_pool(frames, {2}), 1, 2)), {1})).h), 1)};
  }
};

TEST_F(Models, EveryKindOfLayer) { check_every_way(EveryLayer(), randint(0, 10, {3, 40})); }

// Carries its hidden state in a buffer.
struct Streaming : nn::Module {
  nn::Embedding& embed = add("embed", nn::Embedding(10, 3));
  nn::GRU& gru = add("gru", nn::GRU(3, 4));
  Tensor& h = add_buffer("h", zeros({1, 1, 4}));

  Tensor forward(const Tensor& tokens) {
    const nn::RNNOutput out = gru(unsqueeze(embed(tokens), 1), h);
    h.copy_(out.h_n);
    return out.output;
  }
};

Program streaming_program(Streaming& model) {
  return trace(model, {Input("tokens", {Dim("time")}, kInt64)}).to(kCuda);
}

TEST_F(Models, StepsOfAnyLengthCarryTheState) {
  Streaming model;
  Session session{Model(streaming_program(model))};
  session.prepare({{Dim("time", {.max = 100})}});
  for (const int64_t length : {100, 1, 7}) {
    const std::vector<int64_t> tokens = randint(0, 10, {length}).to_vector<int64_t>();
    std::vector<float> out(length * 4);
    ASSERT_EQ(session.step({tokens}, {out}), Status::kOk);
    expect_same(tensor(out, Shape{length, 1, 4}).to(kCuda), model.forward(tensor(tokens)));
  }
  expect_same(at(session.state(), "h"), model.h);
}

TEST_F(Models, ABadIndexFailsItsOwnCallAndKeepsTheState) {
  Streaming model;
  Session session{Model(streaming_program(model))};
  const Tensor good = randint(0, 10, {80});
  const Tensor bad = cat({slice(good, 0, 1), tensor<int64_t>({10})});
  expect_same(session.run({good.to(kCuda)})[0], model.forward(good));
  EXPECT_THAT(error_of([&] { session.run({bad.to(kCuda)}); }),
              HasSubstr("index 10 is out of range"));
  session.prepare({{80}});
  std::vector<float> out(size_t{80} * 4);
  EXPECT_EQ(session.step({bad.to_vector<int64_t>()}, {out}), Status::kBadValue);
  expect_same(session.run({good.to(kCuda)})[0], model.forward(good));
}

TEST_F(Models, LowerWeightPrecisionsAreRefused) {
  Streaming model;
  const auto prepare = [&] {
    Session(Model(streaming_program(model), {.precision = WeightPrecision::kInt8})).prepare({{3}});
  };
  EXPECT_THAT(error_of(prepare), HasSubstr("lower weight precisions are for the CPU"));
}

TEST_F(Models, ThreadsShareAModel) {
  Wrapper<nn::LSTM> module(4, 5);
  const Tensor x = randn({2, 3, 4});
  const Tensors expected = module.forward(x);
  const Model model(trace(module, {Input("x", x)}).to(kCuda));
  std::vector<std::jthread> threads(3);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] { expect_same(Session(model).run({x.to(kCuda)}), expected); });
  }
}

TEST_F(Models, RunningOutOfMemoryLeavesTheDeviceUsable) {
  try {
    empty({int64_t{1} << 44}, kUInt8, kCuda);
    FAIL() << "16 TiB were allocated";
  } catch (const Error& error) {
    EXPECT_EQ(error.kind(), ErrorKind::kLimit);
    EXPECT_THAT(error.what(), HasSubstr("cannot allocate 17592186044416 bytes on cuda:0"));
  }
  expect_same(ones({3}, kFloat32, kCuda) * 2, ones({3}) * 2);
}

}  // namespace
}  // namespace revenant::cuda
