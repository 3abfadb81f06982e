// WAV files as the inputs and outputs of `run`.
#include <cstddef>
#include <sndfile.hh>

#include "command.h"
#include "revenant/cli/sndfile.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"

namespace revenant::test {
namespace {

// The command loads libsndfile without its header.
namespace ours = cli::sndfile;
static_assert(ours::kRead == SFM_READ && ours::kWrite == SFM_WRITE);
static_assert(ours::kWav == SF_FORMAT_WAV && ours::kRf64 == SF_FORMAT_RF64);
static_assert(ours::kFloat == SF_FORMAT_FLOAT && ours::kSetAddPeakChunk == SFC_SET_ADD_PEAK_CHUNK);
static_assert(sizeof(ours::Info) == sizeof(SF_INFO));
static_assert(offsetof(ours::Info, sample_rate) == offsetof(SF_INFO, samplerate));
static_assert(offsetof(ours::Info, channels) == offsetof(SF_INFO, channels));
static_assert(offsetof(ours::Info, format) == offsetof(SF_INFO, format));
static_assert(sizeof(ours::VirtualIo) == sizeof(SF_VIRTUAL_IO));
static_assert(offsetof(ours::VirtualIo, seek) == offsetof(SF_VIRTUAL_IO, seek));
static_assert(offsetof(ours::VirtualIo, write) == offsetof(SF_VIRTUAL_IO, write));
static_assert(offsetof(ours::VirtualIo, tell) == offsetof(SF_VIRTUAL_IO, tell));

Tensor halve(const Tensor& x) { return x * 0.5; }

class Wav : public Command {
 protected:
  template <typename Forward>
  void save_model(const Forward& forward, const std::vector<Input>& inputs,
                  const std::string& rate = "16000") const {
    const Program program = trace(forward, inputs);
    save(rate.empty() ? program : program.with_metadata("sample_rate", rate), files / "m.rvn");
  }

  // `samples` is [frames, channels]. The name does not tell the format.
  void write_sound(const Tensor& samples, int rate = 16000,
                   int format = SF_FORMAT_WAV | SF_FORMAT_FLOAT) const {
    const auto channels = static_cast<int>(samples.size(1).value());
    SndfileHandle(files / "sound", SFM_WRITE, format, channels, rate)
        .writef(samples.to_vector<float>().data(), samples.size(0).value());
  }

  void expect_sound(const Tensor& expected, int rate = 16000, double tolerance = 1e-6) const {
    SndfileHandle file(files / "out.WAV");
    EXPECT_EQ(file.samplerate(), rate);
    std::vector<float> samples(file.frames() * file.channels());
    file.readf(samples.data(), file.frames());
    const Tensor actual = tensor(samples, Shape{file.frames(), file.channels()});
    ASSERT_EQ(text(actual.sizes()), text(expected.sizes()));
    EXPECT_LE(max_abs_difference(actual, expected), tolerance);
  }

  const Dim time{"time", {.min = 1}};
  const Tensor mono = sin(counting({5000, 1})) * 0.9;
  const Tensor stereo = sin(counting({40, 2})) * 0.9;
  const std::string run = "run @m.rvn --inputs @sound --outputs @out.WAV";
};

TEST_F(Wav, GoesThroughAModelInAnyEncoding) {
  save_model(halve, {Input("x", {time})}, "16000.0");
  for (const int format : {SF_FORMAT_WAV | SF_FORMAT_PCM_16, SF_FORMAT_WAVEX | SF_FORMAT_PCM_24,
                           SF_FORMAT_RF64 | SF_FORMAT_DOUBLE}) {
    write_sound(mono, 16000, format);
    EXPECT_EQ(done(run).err, "");
    expect_sound(mono * 0.5, 16000, 1e-4);
  }
}

TEST_F(Wav, GoesThroughAStreamingModel) {
  save_model([](const Tensor& x) { return cumsum(x, 1) * 0.1; }, {Input("x", {1, time})});
  done("convert @m.rvn @m.rvn --streaming x:1");
  write_sound(mono);
  done(run + " --block 100");
  expect_sound(cumsum(mono, 0) * 0.1);
  done("bench @m.rvn --inputs @sound --block 64 --seconds 0.01");
}

TEST_F(Wav, ChannelsGoToAnAxisOfTheirSizeOrToTheBatch) {
  write_sound(stereo);
  const Dim batch("batch");
  for (const Shape& sizes :
       {Shape{batch, 2, time}, Shape{1, time, 2}, Shape{batch, 1, time}, Shape{time, batch, 1}}) {
    const int64_t axis =
        std::ranges::find(sizes, "time", [](const Dim& size) { return text(size); }) -
        sizes.begin();
    save_model([&](const Tensor& x) { return cumsum(x, axis) * 0.1; }, {Input("x", sizes)});
    done(run);
    expect_sound(cumsum(stereo, 0) * 0.1);
  }
  save_model(halve, {Input("x", {time})});
  EXPECT_THAT(refused(run), says("sound", "2 channels", "1 value a frame"));
  save_model(halve, {Input("x", {time, 40})});
  EXPECT_THAT(refused("run @m.rvn --inputs @sound --outputs @out.npz"), says("40 values a frame"));
}

TEST_F(Wav, TheSampleRateIsChecked) {
  write_sound(mono, 44100);
  save_model(halve, {Input("x", {time})});
  EXPECT_THAT(refused(run), says("44100 Hz", "16000 Hz"));
  save_model(halve, {Input("x", {time})}, "fast");
  EXPECT_THAT(refused(run), says("sample_rate is 'fast'"));
  save_model(halve, {Input("x", {time})}, "");
  EXPECT_THAT(done(run).err, says("no sample_rate"));
  expect_sound(mono * 0.5, 44100);
}

TEST_F(Wav, TheOutputsRateFollowsItsFrames) {
  write_sound(mono);
  for (const bool streams : {false, true}) {
    const auto keep_one_in = [&](int64_t step) {
      save_model([&](const Tensor& x) { return slice(x, 0, 0, kEnd, step) * 1; },
                 {Input("x", {time})});
      if (streams) done("convert @m.rvn @m.rvn --streaming x:0");
    };
    keep_one_in(2);
    done(run);
    expect_sound(slice(mono, 0, 0, kEnd, 2), 8000);
    keep_one_in(512);
    EXPECT_THAT(refused(run), says("31.25 frames a second"));
  }
}

TEST_F(Wav, MayBeOnOneSideOnly) {
  write_sound(mono);
  save_model(halve, {Input("x", {time})});
  done("run @m.rvn --inputs @sound --outputs @half.npz");
  expect_file("half.npz", {{"output", flatten(mono) * 0.5}});
  write("in.npy", {{"", flatten(mono)}});
  done("run @m.rvn --inputs @in.npy --outputs @out.WAV");
  expect_sound(mono * 0.5);
  save_model(halve, {Input("x", {time})}, "");
  EXPECT_THAT(refused("run @m.rvn --inputs @in.npy --outputs @x.wav"), says("sample_rate="));
}

TEST_F(Wav, FeedsTheInputThatIsLeftAndTakesTheOneSignal) {
  write_sound(mono);
  const auto forward = [](const Tensor& gain, const Tensor& x) {
    return NamedTensors{{"level", mean(x)}, {"y", x * gain}};
  };
  save_model(forward, {Input("gain", {1}), Input("x", {time})});
  EXPECT_THAT(refused(run), says("one input", "'gain'", "'x'"));
  write("gain.npz", {{"gain", tensor({0.25F})}});
  EXPECT_THAT(done(run + " --inputs @gain.npz").err, says("left out 'level'"));
  expect_sound(mono * 0.25);
}

TEST_F(Wav, NothingIsClipped) {
  write_sound(tensor({0.25F, -1.F, 0.75F}, {3, 1}));
  save_model([](const Tensor& x) { return x * 2; }, {Input("x", {time})});
  EXPECT_THAT(done(run).err, says("2 samples above full scale, up to 2"));
  expect_sound(tensor({0.5F, -2.F, 1.5F}, {3, 1}));
  save_model([](const Tensor& x) { return sqrt(x); }, {Input("x", {time})});
  EXPECT_THAT(done(run).err, says("1 sample of NaN"));
}

TEST_F(Wav, WhatIsNoSoundIsRefused) {
  write_sound(mono);
  save_model([](const Tensor& x) { return Tensors{x * 2, x * 3}; }, {Input("x", {time})});
  EXPECT_THAT(refused(run), says("one signal", "'output0'", "'output1'"));
  save_model([](const Tensor& x) { return x * ones({40, 1}); }, {Input("x", {time})});
  EXPECT_THAT(refused(run), says("[40, time]", "not a sound"));
  save_model([](const Tensor& x) { return x.to(kFloat32); }, {Input("x", {time}, kInt64)});
  EXPECT_THAT(refused(run), says("int64", "not a signal"));
  save_model(halve, {Input("x", {time})});
  EXPECT_THAT(refused(run + " --stream x"), says("--stream", "convert --streaming"));
  EXPECT_THAT(refused(run + " --inputs @sound"), says("only one"));
  EXPECT_THAT(refused("run @m.rvn --inputs @sound --outputs @no/out.wav"), says("folder"));
}

TEST_F(Wav, DamageIsReported) {
  save_model(halve, {Input("x", {time})});
  write_sound(mono);
  const std::string whole = read_file(files / "sound");
  files.write("sound", whole.substr(0, 20));
  EXPECT_THAT(refused(run), says("sound", "cannot read this WAV file"));
  files.write("sound", whole.substr(0, whole.size() - 400));
  EXPECT_THAT(done(run).err, says("cut off", "4,900 frames"));
}

}  // namespace
}  // namespace revenant::test
