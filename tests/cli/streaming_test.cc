// Streaming models: making, running, timing and describing them.
#include "command.h"
#include "revenant/base/json.h"
#include "revenant/export/control_flow.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"

namespace revenant::test {
namespace {

// Each frame of `sum` waits for the two after it, and `gain` has no axis of time.
NamedTensors filter(const Tensor& x, const Tensor& side, const Tensor& gain) {
  const Tensor taps = reshape(tensor({1.F, -2.F, 3.F, 0.5F, 1.F}), {1, 1, 5});
  return {{"sum", conv(x, taps, {}, {.padding = 2}) * gain + side}, {"total", cumsum(x, 2)}};
}

class Streaming : public Command {
 protected:
  Streaming() {
    const Shape sizes = {Dim("batch"), 1, Dim("time", {.min = 1})};
    save(trace(filter, {Input("x:0", sizes), Input("side", sizes), Input("gain", {1})}),
         files / "offline.rvn");
    done("convert @offline.rvn @live.rvn --streaming x:0:2");
  }

  // Gives the offline result.
  NamedTensors write_signal(int64_t frames) const {
    const Tensor x = sin(counting({2, 1, frames}));
    write("in.npz", {{"x:0", x}, {"side", x * x}, {"gain", tensor({0.5F})}});
    return filter(x, x * x, tensor({0.5F}));
  }

  const std::string run = "run @live.rvn --inputs @in.npz --outputs @out.npz";
};

TEST_F(Streaming, RunWritesTheOfflineResultAtAnyBlock) {
  for (const int64_t frames : {1, 50, 2100}) {
    const NamedTensors offline = write_signal(frames);
    for (const std::string block : {"", " --block 1", " --block 7", " --block 5000"}) {
      EXPECT_EQ(done(run + block).err, "");
      expect_file("out.npz", offline);
    }
  }
}

TEST_F(Streaming, InspectGivesTheHopAndTheLookAhead) {
  for (const std::string flags : {"", " --shape x:0=1,1,9", " --plan --block 4"}) {
    EXPECT_THAT(done("inspect @live.rvn" + flags).out,
                says("a hop of 1 frame, a look-ahead of 2 frames", "whole, with every block"));
    const Json said = Json::parse(done("inspect @live.rvn --json" + flags).out);
    EXPECT_EQ(said.at("streaming").at("hop").dump(), "1");
    EXPECT_EQ(said.at("streaming").at("lookahead").dump(), "2");
  }
  EXPECT_THAT(done("inspect @offline.rvn --json").out, testing::Not(says("streaming")));
  done("convert @offline.rvn @warm.rvn --streaming side:-1 --fix gain=2 --warm-up 30");
  EXPECT_THAT(done("inspect @warm.rvn").out, says("a warm-up of 30 frames"));
}

TEST_F(Streaming, BenchTimesOneBlock) {
  write_signal(10);
  const auto bench = [&](const std::string& flags) {
    const Json said = Json::parse(done("bench @live.rvn --seconds 0.01 --json " + flags).out);
    EXPECT_EQ(said.at("real_time").dump(), "true") << flags;
    return said.at("inputs").dump();
  };
  EXPECT_THAT(bench(""), says("float32[1, 1, 1]"));
  EXPECT_THAT(bench("--block 16 --max-block 64 --profile"), says("float32[1, 1, 16]"));
  EXPECT_THAT(bench("--block 16 --shape x:0=3,1,5"), says("float32[3, 1, 16]"));
  EXPECT_THAT(bench("--inputs @in.npz --block 3"), says("float32[2, 1, 3]"));
  EXPECT_THAT(bench("--inputs @in.npz --block 25"), says("float32[2, 1, 25]"));
}

TEST_F(Streaming, WrongUsageIsExplained) {
  for (const std::string along : {"x", "x:", ":1", "x:one", "x:1x"})
    EXPECT_THAT(refused("convert @offline.rvn @x.rvn --streaming " + along, 2), says("INPUT:AXIS"));
  EXPECT_THAT(refused("convert @offline.rvn @x.rvn --warm-up 3", 2), says("--streaming"));
  EXPECT_THAT(refused(run + " --block 0", 2), says("--block"));
  EXPECT_THAT(refused(run + " --block 2 --stream side", 2), says("--block", "--stream"));
  EXPECT_THAT(refused("bench @live.rvn --max-block 8", 2), says("--block"));
  EXPECT_THAT(refused("bench @live.rvn --max-block 8 --block 9", 2), says("at least --block"));
  EXPECT_THAT(refused("bench @live.rvn --max-block 20000000 --block 9", 2), says("--max-block"));
  EXPECT_THAT(refused("bench @live.rvn --block 20000000"), says("at most 16,777,216"));
}

TEST_F(Streaming, WhatDoesNotApplyIsRefused) {
  write_signal(10);
  EXPECT_THAT(refused("convert @offline.rvn @x.rvn --streaming sid:2"), says("'side'"));
  EXPECT_THAT(refused("convert @in.npz @x.npz --streaming side:2"), says("for models"));
  EXPECT_THAT(refused("run @offline.rvn --inputs @in.npz --outputs @out.npz --block 4"),
              says("convert --streaming"));
  EXPECT_THAT(refused(run + " --stream side"), says("--block N"));
  EXPECT_THAT(refused(run + " --state sum=side"), says("its own state"));
  EXPECT_THAT(refused(run + " --dump @dump.npz"), says("--dump"));
  write("in.npz", {{"x:0", ones({1, 1, 8})}, {"side", ones({1, 1, 9})}, {"gain", ones({1})}});
  EXPECT_THAT(refused(run), says("'side' has 9 frames", "has 8"));
  write("in.npz", {{"x:0", ones({8})}, {"side", ones({8})}, {"gain", ones({1})}});
  EXPECT_THAT(refused(run), says("'x:0'", "shape [8]"));

  save(trace([](const Tensor& x) { return x - mean(x); }, {Input("x", {Dim("time")})}),
       files / "centred.rvn");
  EXPECT_THAT(refused("convert @centred.rvn @x.rvn --streaming x:0"), says("centred.rvn"));
}

TEST_F(Command, AnOutputWithoutTimeComesFromTheEndOfTheStream) {
  const nn::GRU gru(3, 4);
  const auto forward = [&](const Tensor& x) { return gru(x); };
  save(trace(forward, {Input("x", {Dim("time", {.min = 1}), 1, 3})}), files / "offline.rvn");
  write("in.npz", {{"x", sin(counting({11, 1, 3}))}});
  done("run @offline.rvn --inputs @in.npz --outputs @offline.npz");
  done("convert @offline.rvn @live.rvn --streaming x:0");
  done("run @live.rvn --inputs @in.npz --outputs @out.npz --block 4");
  expect_file("out.npz", load_tensors(files / "offline.npz"));
}

TEST_F(Command, OpensANamFileAsAStreamingModel) {
  files.write("amp.nam", R"({"version": "0.5.4", "architecture": "Linear", "sample_rate": 48000,
      "config": {"receptive_field": 2, "bias": false}, "weights": [1, 0.5]})");
  EXPECT_THAT(done("inspect @amp.nam").out, says("a hop of 1 frame", "sample_rate", "48000"));
  write("in.npy", {{"", tensor({2.F, 0.F, 4.F})}});
  done("convert @amp.nam @amp.rvn");
  for (const std::string model : {"@amp.nam", "@amp.rvn"}) {
    done("run " + model + " --inputs @in.npy --outputs @out.npz --block 2");
    expect_file("out.npz", {{"output", tensor({2.F, 1.F, 4.F})}});
  }
}

class Restarts : public Command {
 protected:
  // What `run --stream x` notes of a model of (x, h0).
  template <typename Forward>
  std::string notes(const Forward& forward, const std::string& flags) const {
    save(trace(forward, {Input("x", {Dim("time", {.min = 1}), 1, 3}), Input("h0", {1, 1, 3})},
               {.output_names = {"y", "last"}}),
         files / "m.rvn");
    write("in.npz", {{"x", ones({5, 1, 1, 3})}, {"h0", zeros({1, 1, 3})}});
    return done("run @m.rvn --inputs @in.npz --outputs @out.npz --stream x " + flags).err;
  }
};

TEST_F(Restarts, OfARecurrentLayerAreNoted) {
  const nn::GRU gru(3, 3);
  const auto from_h0 = [&](const Tensor& x, const Tensor& h0) { return gru(x, tanh(h0)); };
  EXPECT_THAT(notes(from_h0, ""), says("restarts", "every step", "convert --streaming"));
  EXPECT_EQ(notes(from_h0, "--state last=h0"), "");
  const auto from_zeros = [&](const Tensor& x, const Tensor& h0) { return gru(x + h0); };
  EXPECT_THAT(notes(from_zeros, "--state last=h0"), says("restarts"));
}

TEST_F(Restarts, InABranchForCallersWithoutStateAreNot) {
  const nn::GRU gru(3, 3);
  const auto either = [&](const Tensor& x, const Tensor& h0) {
    const auto from = [&](const Tensor& start) {
      const auto [output, last] = gru(x, start);
      return Tensors{output, last};
    };
    return cond(sum(x) > 0, [&] { return from(h0); }, [&] { return from({}); });
  };
  EXPECT_THAT(notes(either, ""), says("restarts"));
  EXPECT_EQ(notes(either, "--state last=h0"), "");
}

TEST_F(Restarts, OfAScanAreNoted) {
  const auto smooth = [](const Tensor& x, const Tensor& h0) {
    const LoopValues done = scan(
        [](const Tensors& carried, const Tensors& items) {
          const Tensor level = carried[0] * 0.5 + items[0];
          return LoopValues{{level}, {level}};
        },
        {h0}, {x});
    return Tensors{done.outputs[0], done.carried[0]};
  };
  EXPECT_THAT(notes(smooth, ""), says("restarts", "convert --streaming"));
  EXPECT_EQ(notes(smooth, "--state last=h0"), "");
}

}  // namespace
}  // namespace revenant::test
