#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/runtime/interpreter.h"
#include "tests/streaming/streams.h"

namespace revenant::test {
namespace {

template <typename Forward>
void expect_streams(const Forward& forward, int64_t hop, int64_t lookahead) {
  const Program offline = traced(forward);
  const Program program = streaming(offline, "x", 2);
  const StreamingInfo info = streaming_info(program).value();
  EXPECT_EQ(info.hop, hop);
  EXPECT_EQ(info.lookahead, lookahead);
  const Tensor x = randn({2, kChannels, 67});
  for (const int64_t block : {1, 5, 100})
    EXPECT_TRUE(close(streamed(program, {x}, block), Interpreter(offline).run({x})))
        << "block " << block;
}

// The frames that have come out after each of the first `count` frames.
std::vector<int64_t> frames_given(const Layer& forward, int64_t count) {
  Session session{Model(live(forward))};
  std::vector<int64_t> given;
  for (int64_t total = 0; std::ssize(given) < count; given.push_back(total))
    total += session.run({randn({1, kChannels, 1})})[0].size(2).value();
  return given;
}

TEST(Conversion, WaitsOnlyForTheFramesThatAWindowNeeds) {
  expect_streams(convolution(3, 8, 0, 4), 1, 0);
  expect_streams(convolution(5, 2, 2), 1, 2);
  expect_streams(convolution(4, 0, 0), 1, 3);
  expect_streams(convolution(4, 2, 0, 1, 2), 2, 1);
}

TEST(Conversion, TrimmedPaddingIsCausal) {
  const Layer padded = convolution(3, 4, 4, 2);
  expect_streams([&](const Tensor& x) { return x + slice(padded(x), 2, 0, -4); }, 1, 0);
}

TEST(Conversion, EarlyPaddingPaysForALaterWindow) {
  const Layer unpadded = convolution(4, 0, 0);
  expect_streams([&](const Tensor& x) { return unpadded(tanh(pad(x, {3, 0}) + 1)); }, 1, 0);
}

TEST(Conversion, BranchesWaitForTheSlowest) {
  const Layer near = convolution(3, 1, 1);
  const Layer far = convolution(3, 3, 3, 3);
  expect_streams([&](const Tensor& x) { return near(near(x)) * far(x) + x; }, 1, 3);
}

TEST(Conversion, ReflectedPaddingDelaysOnlyTheStart) {
  const Layer unpadded = convolution(4, 0, 0);
  const Layer forward = [&](const Tensor& x) {
    return unpadded(pad(x, {3, 0}, PadMode::kReflect));
  };
  expect_streams(forward, 1, 3);
  EXPECT_EQ(frames_given(forward, 6), (std::vector<int64_t>{0, 0, 0, 4, 5, 6}));
}

TEST(Conversion, UpsamplingGivesEachFrameOnceItIsFinal) {
  const Layer linear = [](const Tensor& x) {
    return interpolate(x, {.scale_factor = {4}, .mode = Interpolation::kLinear});
  };
  EXPECT_EQ(frames_given(linear, 3), (std::vector<int64_t>{2, 6, 10}));
}

TEST(Conversion, NearestUpsamplingIsExactOrRefusedAtEveryFactor) {
  const Tensor x = randn({1, kChannels, 130});
  int refused = 0;
  for (int factor = 2; factor <= 64; ++factor) {
    const Layer nearest = [&](const Tensor& frames) {
      return interpolate(frames, {.scale_factor = {static_cast<double>(factor)}});
    };
    if (refuses([&] { (void)live(nearest); }, {"unevenly"})) {
      ++refused;
    } else {
      EXPECT_TRUE(close(streamed(live(nearest), {x}, 50)[0], nearest(x), 0)) << factor;
    }
  }
  EXPECT_EQ(refused, 4);  // 41, 47, 55 and 61.
}

TEST(Conversion, WritesIntoSlicesAndTables) {
  const Tensor table = randn({kChannels, 1000});
  const auto forward = [&](const Tensor& x) {
    const Tensor y = x.clone();
    slice(y, 2, 1).copy_(slice(x, 2, 0, -1) * 2);
    return y + slice(table, 1, 0, x.size(2));
  };
  expect_streams(forward, 1, 0);
  Session session{Model(live(forward))};
  session.run({randn({1, kChannels, 1000})});
  EXPECT_TRUE(refuses([&] { session.run({randn({1, kChannels, 1})}); }, {"at most 1000", "1001"}));
}

TEST(Conversion, TwoSpatialAxes) {
  const Tensor down = randn({4, kChannels, 3, 3}) / 4;
  const Tensor up = randn({4, 2, 3, 3}) / 4;
  const Tensor bins = randn({6});
  const auto forward = [&](const Tensor& x) {
    const Tensor plane = pad(unsqueeze(x, 3) * bins, {0, 0, 8, 0});
    const Tensor low =
        conv(plane, down, {}, {.stride = {1, 2}, .padding = {0, 1}, .dilation = {4, 1}});
    return slice(conv_transpose(low, up, {}, {.stride = {1, 2}, .dilation = {2, 1}, .groups = 2}),
                 2, 0, -4);
  };
  expect_streams(forward, 1, 0);
}

TEST(Conversion, SharedAxesStreamTogetherAndFinalStatesComeAtTheEnd) {
  const nn::LSTM lstm(4, 5);
  const auto forward = [&](const Tensor& a, const Tensor& b, const Tensor& h) {
    const nn::LSTMOutput out = lstm.forward(slice(cat({a, b}, 2), 0, 0, -1), h, h);
    return Tensors{out.output + h, out.c_n, select(out.output, 0, -1)};
  };
  const Dim time("time", {.example = 9});
  const Program offline =
      trace(forward, {Input("a", {time, 2, 3}), Input("b", {time, 2, 1}), Input("h", {1, 2, 5})});
  const Program program = streaming(offline, "b", 0);
  const StreamingInfo info = streaming_info(program).value();
  EXPECT_EQ(info.input_axes, (std::vector<std::optional<int64_t>>{0, 0, std::nullopt}));
  EXPECT_EQ(info.output_axes, (std::vector<std::optional<int64_t>>{0, std::nullopt, std::nullopt}));
  const Tensors inputs{randn({11, 2, 3}), randn({11, 2, 1}), randn({1, 2, 5})};
  EXPECT_TRUE(close(streamed(program, inputs, 4), Interpreter(offline).run(inputs)));
  EXPECT_TRUE(
      refuses([&] { Session(Model(program)).run({inputs[0], randn({3, 2, 1}), inputs[2]}); },
              {"'b'", "3 frames", "11"}));
}

TEST(Conversion, RefusesWhatNeedsTheWholeSignal) {
  const nn::GRU both_ways(kChannels, 2, {.bidirectional = true});
  const std::vector<std::tuple<Layer, std::string, std::string>> cases = {
      {[](const Tensor& x) { return x - mean(x, {2}, true); }, "mean", "whole signal"},
      {[](const Tensor& x) { return softmax(x, 2); }, "softmax", "whole signal"},
      {[](const Tensor& x) { return flip(x, {2}); }, "slice", "reverses time"},
      {[](const Tensor& x) { return x / x.size(2); }, "cast", "length"},
      {[](const Tensor& x) { return matmul(transpose(x, 1, 2), x); }, "matmul", "every frame"},
      {[](const Tensor& x) { return x - slice(x, 2, -1); }, "sub", "only at the end"},
      {[](const Tensor& x) { return cat({x, x}, 2); }, "concat", "after another"},
      {[](const Tensor& x) { return slice(x, 2, 0, x.size(2) / 2); }, "slice", "keep pace"},
      {[](const Tensor& x) { return pad(x, {2, 0}, PadMode::kCircular); }, "pad", "wraps"},
      {[](const Tensor& x) { return flatten(x, 1); }, "output", "folded"},
      {[](const Tensor& x) { return select(x, 2, -1); }, "no output", "whole signal"},
      {[](const Tensor& x) {
         return interpolate(
             x, {.scale_factor = {2}, .mode = Interpolation::kLinear, .align_corners = true});
       },
       "resize", "length"},
      {[&](const Tensor& x) { return both_ways.forward(movedim(x, 2, 0)).output; }, "gru",
       "whole signal"}};
  for (const auto& [forward, node, reason] : cases)
    EXPECT_TRUE(refuses([&forward = forward] { (void)live(forward); }, {node, reason}));
}

TEST(Conversion, RefusesWrongArguments) {
  const Program offline = traced(convolution(3, 2, 0));
  EXPECT_TRUE(refuses([&] { (void)streaming(offline, "y", 2); }, {"no input 'y'", "'x'"}));
  EXPECT_TRUE(refuses([&] { (void)streaming(offline, "x", 1); }, {"axis 1", "dynamic"}));
  EXPECT_TRUE(
      refuses([&] { (void)streaming(offline, "x", 2, {.warm_up = -1}); }, {"warm_up", "-1"}));
  EXPECT_TRUE(refuses([&] { Session(Model(offline)).finish(); }, {"not a streaming"}));
  EXPECT_TRUE(refuses([&] { Interpreter(streaming(offline, "x", 2)); }, {"Session"}));
  EXPECT_FALSE(streaming_info(offline));
}

TEST(Conversion, ASignalThatIsTooShortIsRefusedAndCanGoOn) {
  const Layer forward = convolution(5, 0, 0);
  const Tensor x = randn({1, kChannels, 6});
  Session session{Model(live(forward))};
  session.run({slice(x, 2, 0, 3)});
  EXPECT_TRUE(refuses([&] { session.finish(); }, {"3 frames", "time"}));
  EXPECT_TRUE(close(session.run({slice(x, 2, 3)})[0], forward(x)));
}

TEST(StreamingFile, RvnKeepsTheConversionAndTheWarmUp) {
  const Layer first = convolution(3, 1, 1);
  const Layer second = convolution(3, 4, 0, 2);
  const Layer forward = [&](const Tensor& x) { return second(tanh(first(x))); };
  const std::string path = scratch_path("live.rvn");
  save(live(forward, {.warm_up = 20}), path);
  const Tensor x = randn({1, kChannels, 30});
  EXPECT_TRUE(close(streamed(load(path), {x}, 7)[0], slice(forward(pad(x, {20, 0})), 2, 20)));
}

TEST(StreamingFile, OnnxHoldsACausalStepWithItsState) {
  const Layer first = convolution(3, 8, 8, 4);
  const nn::GRU gru(kChannels, kChannels);
  const Layer forward = [&](const Tensor& x) {
    const Tensor y = slice(first(x), 2, 0, -8);
    return cumsum(movedim(gru.forward(movedim(y, 2, 0)).output, 0, 2), 2);
  };
  const Tensor x = randn({1, kChannels, 30});
  const std::string path = scratch_path("step.onnx");
  for (const int64_t warm_up : {0, 12}) {
    const Program offline = trace(forward, {Input("x", x, {{2, Dim("time")}})});
    save_onnx(streaming(offline, "x", 2, {warm_up}), path);
    Program step = load_onnx(path);
    for (const std::string name : {"state_0", "state_1", "state_2"})
      step = step.with_state(name + "_next", name);
    Session session{Model(step)};
    const Tensor start = session.run({slice(x, 2, 0, 3)})[0];
    const Tensor rest = session.run({slice(x, 2, 3)})[0];
    EXPECT_TRUE(close(cat({start, rest}, 2), slice(forward(pad(x, {warm_up, 0})), 2, warm_up)));
  }
  EXPECT_TRUE(refuses([&] { save_onnx(live(convolution(3, 1, 1)), path); },
                      {"more than one step", ".rvn"}));
}

TEST(Conversion, SumsAndCountsStayExactOverTenMillionFrames) {
  const auto forward = [](const Tensor& x) {
    return Tensors{cumsum(x, 0), arange(x.size(0)) * 1000};
  };
  constexpr int64_t kBlock = 10'000;
  Session session{Model(streaming(trace(forward, {Input("x", {Dim("time")})}), "x", 0))};
  session.prepare({{kBlock}});
  const std::vector<float> in(kBlock, 0.1F);
  std::vector<float> sums(kBlock);
  std::vector<int64_t> counts(kBlock);
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(session.step({in}, {sums, counts}), Status::kOk);
  EXPECT_FLOAT_EQ(sums.back(), static_cast<float>(1e7 * double{0.1F}));
  EXPECT_EQ(counts.back(), int64_t{9'999'999'000});
}

}  // namespace
}  // namespace revenant::test
