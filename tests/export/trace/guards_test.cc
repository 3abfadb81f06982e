#include "revenant/export/compile.h"
#include "tests/export/trace/exporting.h"

namespace revenant::test {
namespace {

TEST(Symbols, PassThroughOpsAndPrintSimplified) {
  nn::Conv1d conv(2, 4, 3, {.stride = 2});
  const auto forward = [&](const Tensor& x) {
    return Tensors{conv(x), reshape(cat({x, x}, 2), {x.size(0), -1}), slice(x, 2, 1),
                   slice(x, 2, 0, 8)};
  };
  const Program program =
      trace(conv, forward, {Input("x", {Dim("batch", {.min = 1}), 2, Dim("time", {.min = 3})})});
  EXPECT_TRUE(
      says(to_string(reloaded(program)), {"[batch, 4, (time + 1)//2 - 1]", "[batch, 4*time]",
                                          "[batch, 2, time - 1]", "[batch, 2, min(time, 8)]"}));
  const Tensor x = randn({3, 2, 10});
  EXPECT_TRUE(gives(program, {x}, forward(x)));
}

TEST(Symbols, ReadingASizeOrValueNamesTheCallerAndTheWayOut) {
  nn::Linear linear(2, 2);
  const std::vector<Input> inputs = {Input("x", {Dim("time"), 2})};
  EXPECT_TRUE(refuses([&] { trace([](const Tensor& x) { return x * x.size(0).value(); }, inputs); },
                      {"guards_test.cc:", "time", "scan()"}));
  EXPECT_TRUE(
      refuses([&] { trace([](const Tensor& x) { return x * sum(x).item<float>(); }, inputs); },
              {"guards_test.cc:", "cond()"}));
  EXPECT_TRUE(refuses(
      [&] {
        trace(
            linear, [&](const Tensor& x) { return x * linear.bias.to_vector<float>()[0]; }, inputs);
      },
      {"guards_test.cc:", "frozen"}));
  EXPECT_TRUE(
      refuses([&] { trace([](const Tensor& x) { return x + randn({2}); }, inputs); }, {"random"}));
}

TEST(Guards, EachFailureNamesTheInputWhatWasExpectedAndWhatCame) {
  const Dim time("time", {.min = 2, .max = 50, .example = 20});
  const auto forward = [](const Tensor& x, const Tensor& mask) {
    return x.size(0) > 10 ? x * unsqueeze(mask, 1) : x;
  };
  const Program program =
      reloaded(trace(forward, {Input("frames", {time, 3}), Input("mask", {time})}));
  const auto check = [&](const Tensors& inputs, std::initializer_list<std::string_view> words) {
    EXPECT_TRUE(refuses([&] { Interpreter(program).run(inputs); }, words));
    EXPECT_TRUE(refuses([&] { Session(Model(program)).run(inputs); }, words));
  };
  const Tensor mask = ones({20});
  check({mask}, {"expected 2 inputs", "'frames'", "got 1"});
  check({ones({20, 3}, kInt64), mask}, {"'frames'", "float32[time, 3]", "int64[20, 3]"});
  check({ones({20, 3}, kFloat32, kMeta), mask}, {"'frames'", "meta"});
  check({ones({20}), mask}, {"'frames'", "1 axes instead of 2"});
  check({ones({20, 4}), mask}, {"'frames'", "axis 1 is 4 instead of 3"});
  check({ones({51, 3}), ones({51})}, {"'frames'", "51", "at most 50"});
  check({ones({21, 3}), mask}, {"'mask' is 20", "21 from axis 0 of input 'frames'"});
  check({ones({5, 3}), ones({5})}, {"time >= 11", "time is 5", "'frames'"});
}

TEST(Guards, ASizeThatStretchedInTheExampleMayAlsoMatch) {
  const Program program = trace([](const Tensor& x) { return x + arange(5); },
                                {Input("x", ones({1}), {{0, Dim("n")}})});
  for (const int64_t size : {1, 5})
    EXPECT_TRUE(gives(program, {ones({size})}, {ones({5}) + arange(5)}));
  EXPECT_TRUE(refuses([&] { Interpreter(program).run({ones({2})}); }, {"n is 2", "'x'"}));
}

TEST(Guards, AMoveInsideTheTraceDecidesTheDevice) {
  const Program program = trace([](const Tensor& x) { return x.to(kCuda) * 2; }, {Input("x", {2})});
  EXPECT_EQ(program.device(), kCuda);
  EXPECT_EQ(program.inputs()[0].device, kCpu);
}

TEST(Guards, AnInputMayBeAnExpressionOfAnother) {
  const Dim n("n");
  const Program program = trace([](const Tensor& a, const Tensor& b) { return cat({a, a}) + b; },
                                {Input("a", {n}), Input("b", {n * 2})});
  EXPECT_TRUE(gives(program, {ones({2}), ones({4})}, {full({4}, 2)}));
  EXPECT_TRUE(
      refuses([&] { Interpreter(program).run({ones({2}), ones({5})}); }, {"'b' is 5", "2*n"}));
}

struct Wrapped : nn::Module {
  nn::LSTM& rnn = add("rnn", nn::LSTM(3, 4));

  Tensor forward(const Tensor& x, const Tensor& h0, const Tensor& c0) {
    return rnn(x, h0, c0).output;
  }
};

TEST(Compile, RetracesWithAReasonAndNeverRunsStaleWeights) {
  Wrapped model;
  Compiled compiled = compile(model, {.input_names = {"x", "h0", "c0"}, .max_programs = 2});
  const Tensor h = randn({1, 1, 4});
  const auto check = [&](int64_t length, const Tensor& c, size_t retraces) {
    const Tensor x = randn({length, 1, 3});
    EXPECT_TRUE(close(compiled({x, h, c})[0], model.forward(x, h, c)));
    EXPECT_EQ(compiled.retrace_reasons().size(), retraces);
  };
  check(5, h, 0);
  check(5, h + 1, 1);
  check(6, h + 1, 2);
  check(1, h + 1, 2);
  model.get_parameter("rnn.weight_hh_l0").mul_(3);
  model.get_parameter("rnn.bias_hh_l0").data_ptr<float>()[0] = 5;
  check(9, h + 1, 2);
  model.get_parameter("rnn.weight_hh_l0") = randn({16, 4});
  check(9, h + 1, 3);
  EXPECT_EQ(compiled.retrace_reasons().at(0), "inputs 'h0' and 'c0' no longer alias");
  EXPECT_TRUE(says(compiled.retrace_reasons().at(1), {"'x'", "6 instead of 5"}));
  EXPECT_EQ(compiled.retrace_reasons().at(2), "parameter 'rnn.weight_hh_l0' was replaced");
  EXPECT_EQ(compiled.programs().size(), 2);
}

struct Counter : nn::Module {
  Tensor& total = add_buffer("total", zeros({}));
  Tensor& last = add_buffer("last", zeros({}));

  Tensor forward(const Tensor& x) {
    const Tensor change = sum(x) - last;
    last = sum(x);
    return total.add_(x.size(0).value()) + change;
  }
};

TEST(Compile, UpdatesBuffersAndFallsBackToFixedSizes) {
  Counter model;
  Counter twin;
  Compiled compiled = compile(model);
  for (const int64_t length : {2, 3, 2, 5}) {
    const Tensor x = randn({length});
    EXPECT_TRUE(close(compiled({x})[0], twin.forward(x)));
  }
  EXPECT_EQ(model.total.item<int>(), 12);
  EXPECT_EQ(compiled.programs().size(), 3);
}

}  // namespace
}  // namespace revenant::test
