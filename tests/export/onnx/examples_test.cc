// The examples, on stand-in models that have the real ones' inputs and outputs.
#include <cstdio>
#include <sndfile.hh>

#include "revenant/base/text.h"
#include "revenant/tests/export/onnx/support.h"

namespace revenant::onnx_test {
namespace {

using testing::HasSubstr;

// The probability is the last sample of the context, so speech is seen only if that is passed on.
constexpr const char* kVad = R"(
  g (float[b,n] input, float[2,b,128] state, int64 sr) => (float output, float stateN)
    <int64 per_context = {250}, int64[1] one = {1}> {
    context = Div(sr, per_context)
    last = Sub(context, one)
    output = Gather<axis=1>(input, last)
    stateN = Identity(state)
  })";

constexpr const char* kHalvingDenoiser = R"(
  g (float[1,257,1,2] mix, float[1] conv_cache, float[1] tra_cache, float[1] inter_cache)
    => (float enh, float conv_cache_out, float tra_cache_out, float inter_cache_out)
    <float half = {0.5}> {
    enh = Mul(mix, half)
    conv_cache_out = Identity(conv_cache)
    tra_cache_out = Identity(tra_cache)
    inter_cache_out = Identity(inter_cache)
  })";

// What an example prints for `samples`, then its exit status.
std::string run_example(const std::string& name, const char* model,
                        const std::vector<float>& samples, int rate, int channels = 1,
                        const std::string& destination = "") {
  const auto model_path = scratch("model.onnx");
  const auto wav = scratch("audio.wav");
  write_file(model_path, model_bytes(model));
  SndfileHandle(wav, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, channels, rate)
      .write(samples.data(), std::ssize(samples));
  const std::string command = text("examples/", name, "/", name, " ", model_path.string(), " ",
                                   wav.string(), " ", destination, " 2>&1; echo exit $?");
  // NOLINTNEXTLINE(bugprone-command-processor): the test wrote every word of the command.
  const std::unique_ptr<FILE, int (*)(FILE*)> pipe(popen(command.c_str(), "r"), pclose);
  std::string printed(4096, '\0');
  printed.resize(std::fread(printed.data(), 1, printed.size(), pipe.get()));
  return printed;
}

TEST(Examples, VadPrintsSegmentsAtBothRates) {
  for (const int rate : {16000, 8000}) {
    const int frame = rate * 32 / 1000;
    std::vector<float> samples(60 * frame + 7);
    std::fill_n(&samples[9 * frame], 20 * frame, 0.9F);
    std::fill_n(&samples[15 * frame], frame, 0.0F);      // Too short a pause.
    std::fill_n(&samples[45 * frame], 2 * frame, 0.9F);  // Too short a sound.
    EXPECT_EQ(run_example("vad", kVad, samples, rate), "0.320 0.960\nexit 0\n");
  }
}

TEST(Examples, DenoiseRebuildsTheAudioFromTheModelsSpectra) {
  const Tensor noisy = sin(counting({3001}) * 0.1) * 0.8;
  const auto path = scratch("clean.wav");
  ASSERT_EQ(run_example("denoise", kHalvingDenoiser, noisy.to_vector<float>(), 16000, 1, path),
            "exit 0\n");
  SndfileHandle file(path);
  std::vector<float> clean(file.frames());
  file.read(clean.data(), file.frames());
  expect_close(tensor(clean), noisy * 0.5, 1e-4);
}

TEST(Examples, UnsuitableAudioIsNamed) {
  const std::vector<float> samples(100);
  const auto clean = scratch("clean.wav");
  EXPECT_THAT(run_example("vad", kVad, samples, 44100), HasSubstr("rate of 44100 Hz"));
  EXPECT_THAT(run_example("vad", kVad, samples, 16000, 2), HasSubstr("2 channels"));
  EXPECT_THAT(run_example("denoise", kHalvingDenoiser, samples, 8000, 1, clean),
              HasSubstr("rate of 8000 Hz"));
  EXPECT_THAT(run_example("denoise", kHalvingDenoiser, samples, 16000, 2, clean),
              testing::EndsWith("2 channels, but GTCRN takes mono audio at 16000 Hz\nexit 1\n"));
  EXPECT_FALSE(std::filesystem::exists(clean));
}

}  // namespace
}  // namespace revenant::onnx_test
