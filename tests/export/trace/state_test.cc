#include "revenant/graph/graph.h"
#include "revenant/graph/program_access.h"
#include "tests/export/trace/exporting.h"

namespace revenant::test {
namespace {

struct Streaming : nn::Module {
  nn::Conv1d& conv = add("conv", nn::Conv1d(2, 3, 3));
  nn::GRU& gru = add("gru", nn::GRU(3, 4));
  Tensor& cache = add_buffer("cache", zeros({2, 2}), false);
  Tensor& hidden = add_buffer("hidden", ones({1, 4}), false);

  Tensor forward(const Tensor& x) {
    const Tensor joined = cat({cache, x}, 1);
    cache.copy_(slice(joined, 1, -2));
    const auto [output, h_n] = gru(transpose(conv(joined), 0, 1), hidden);
    hidden = h_n;
    return output;
  }
};

template <typename Runner>
void check_state_is_carried(Runner runner, Streaming& eager) {
  const Tensor x = randn({2, 9});
  eager.cache.zero_();
  eager.hidden.fill_(1);
  const Tensor whole = eager.forward(x);
  for (int round = 0; round < 2; ++round, runner.reset()) {
    Tensors blocks;
    for (const Tensor& block : split(x, {1, 5, 3}, 1)) blocks.push_back(runner.run({block})[0]);
    EXPECT_TRUE(close(cat(blocks), whole));
    EXPECT_TRUE(close(at(runner.state(), "hidden"), eager.hidden));
  }
}

TEST(State, IsCarriedResetAndSaved) {
  Streaming real;
  const Program fake = [] {
    const FakeMode mode;
    Streaming model;
    return trace(model, {Input("x", {2, Dim("time")})});
  }();
  const Program program =
      reloaded(fake.with_weights(real.state_dict()).with_metadata("sample_rate", "16000"));
  EXPECT_EQ(program.states().size(), 2);
  EXPECT_EQ(program.metadata().at("sample_rate"), "16000");
  check_state_is_carried(Interpreter(program), real);
  check_state_is_carried(Session(Model(program)), real);
}

TEST(State, TracingLeavesRealBuffersAlone) {
  Streaming model;
  const Tensor hidden = model.hidden;
  trace(model, {Input("x", {2, 4})});
  EXPECT_TRUE(model.hidden.is_same(hidden));
  EXPECT_TRUE(close(model.cache, zeros({2, 2}), 0));
}

TEST(Mutation, WritesThroughViewsBecomeNewValues) {
  const auto forward = [](const Tensor& x) {
    const Tensor y = x * 1;
    const Tensor column = select(y, 1, 0);
    slice(transpose(y, 0, 1), 1, 1).mul_(2);
    flatten(y).add_(1);
    return Tensors{y, column};
  };
  const Program program = trace(forward, {Input("x", {Dim("rows"), 3})});
  EXPECT_FALSE(says(to_string(program), {"copy_"}));
  const Tensor x = randn({4, 3});
  EXPECT_TRUE(gives(program, {x}, forward(x)));
}

TEST(Mutation, AWrittenInputIsWrittenBackOrRefusedWhenShared) {
  const Program program = trace([](const Tensor& a, const Tensor& b) { return a.add_(1) + b; },
                                {Input("a", {2}), Input("b", {2})});
  const Tensor a = zeros({2});
  EXPECT_TRUE(close(Interpreter(program).run({a, ones({2})})[0], full({2}, 2)));
  Session(Model(reloaded(program))).run({a, ones({2})});
  EXPECT_TRUE(close(a, full({2}, 2)));
  EXPECT_TRUE(refuses([&] { Interpreter(program).run({a, a}); }, {"'a'", "overlap input 'b'"}));
}

TEST(Mutation, WhatAProgramCannotRepeatIsRefused) {
  nn::Linear linear(2, 2);
  Tensor outside = zeros({2});
  Tensor& grown = linear.add_buffer("grown", zeros({1, 2}));
  const auto check = [&](const std::function<Tensor(const Tensor&)>& forward,
                         std::string_view word) {
    EXPECT_TRUE(refuses([&] { trace(linear, forward, {Input("x", {Dim("rows", {.min = 1}), 2})}); },
                        {word}));
  };
  check([&](const Tensor& x) { return linear.bias.add_(sum(x)); }, "parameter 'bias'");
  check([&](const Tensor& x) { return outside.add_(sum(x)); }, "from outside");
  check([&](const Tensor& x) { return grown = cat({grown, x}); }, "keep its dtype and sizes");
  check([&](const Tensor& x) { return flatten(transpose(x, 0, 1)).zero_(), x * 2; }, "some sizes");
  check([&](const Tensor& x) { return outside = x * 2; }, "add_buffer");
}

TEST(Sharing, SamenessIsStorageAndLayoutNeverValue) {
  nn::Module model;
  const auto shared = std::make_shared<nn::Linear>(2, 2, nn::LinearOptions{.bias = false});
  model.add("first", shared);
  model.add("again", shared);
  const Tensor view = model.add_parameter("view", transpose(shared->weight, 0, 1));
  const Tensor equal = model.add_parameter("equal", shared->weight.clone());
  const Tensor captured = randn({2});
  const auto forward = [&](const Tensor& x) {
    return matmul(matmul((*shared)((*shared)(x + captured)), view), equal) * slice(captured, 0, 0) *
           captured;
  };
  const Program program = reloaded(trace(model, forward, {Input("x", {2})}));
  EXPECT_EQ(graph_of(program).weights.size(), 4);
  const NamedTensors weights = program.state_dict();
  EXPECT_TRUE(at(weights, "first.weight").is_same(at(weights, "again.weight")));
  EXPECT_TRUE(at(weights, "view").is_same(transpose(at(weights, "first.weight"), 0, 1)));
  EXPECT_FALSE(at(weights, "equal").is_alias_of(at(weights, "first.weight")));
  EXPECT_TRUE(gives(program, {ones({2})}, {forward(ones({2}))}));
}

struct Nested : nn::Module {
  nn::GRU& gru = add("gru", nn::GRU(2, 3));
  nn::Sequential& head = add("he\"ad", nn::Sequential(nn::Linear(3, 3), nn::Dropout(), nn::ReLU()));

  Tensor forward(const Tensor& x) { return head(head(gru(x).output)); }
};

TEST(SeeingInside, EagerAndExportedRunsRecordTheSameNames) {
  Nested model;
  const Program program = reloaded(trace(model, {Input("x", {Dim("time"), 2})}));
  const Tensor x = randn({4, 2});
  NamedTensors exported;
  Interpreter(program).run({x}, &exported);
  const nn::Recorder recorder(model);
  model.forward(x);
  ASSERT_EQ(exported.size(), 10);
  ASSERT_EQ(recorder.values().size(), 10);
  for (size_t i = 0; i < exported.size(); ++i) {
    EXPECT_EQ(exported[i].first, recorder.values()[i].first);
    EXPECT_TRUE(close(exported[i].second, recorder.values()[i].second));
  }
  EXPECT_EQ(exported[1].first, "gru.1");
  EXPECT_EQ(exported[9].first, "he\"ad#2");
  EXPECT_TRUE(says(to_string(program), {"float32[time, 3] = linear(", "# he\"ad.0"}));
  EXPECT_TRUE(says(to_dot(program),
                   {"digraph", "label=\"linear\\nhe\\\"ad.0\"", "label=\"float32[time, 3]\""}));
}

}  // namespace
}  // namespace revenant::test
