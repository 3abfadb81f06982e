// The examples, on stand-in models that have the real ones' inputs and outputs.
#include <cstdio>
#include <sndfile.hh>

#include "revenant/base/text.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/runtime/streaming.h"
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

std::filesystem::path vad_model() {
  auto path = scratch("model.onnx");
  write_file(path, model_bytes(kVad));
  return path;
}

// Halves each spectrum, and so the audio.
std::filesystem::path halving_denoiser() {
  const auto forward = [](const Tensor& audio) {
    StftOptions options{.hop_length = 256, .window = sqrt(hann_window(512))};
    const Tensor spectrum = stft(audio, 512, options);
    options.length = audio.size(0);
    return istft(spectrum * 0.5, 512, options);
  };
  const Program offline = trace(forward, {Input("audio", {Dim("time", {.example = 4000})})});
  auto path = scratch("model.rvn");
  save(streaming(offline, "audio", 0).with_metadata("sample_rate", "16000"), path);
  return path;
}

// What an example prints for `samples`, then its exit status.
std::string run_example(const std::string& name, const std::filesystem::path& model,
                        const std::vector<float>& samples, int rate, int channels = 1,
                        const std::string& destination = "") {
  const auto wav = scratch("audio.wav");
  SndfileHandle(wav, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_FLOAT, channels, rate)
      .write(samples.data(), std::ssize(samples));
  const std::string command = text("examples/", name, "/", name, " ", model.string(), " ",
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
    EXPECT_EQ(run_example("vad", vad_model(), samples, rate), "0.320 0.960\nexit 0\n");
  }
}

TEST(Examples, DenoiseTakesTheLatencyOutAgain) {
  const Tensor noisy = sin(counting({3001}) * 0.1) * 0.8;
  const auto path = scratch("clean.wav");
  ASSERT_EQ(run_example("denoise", halving_denoiser(), noisy.to_vector<float>(), 16000, 1, path),
            "exit 0\n");
  SndfileHandle file(path);
  std::vector<float> clean(file.frames());
  file.read(clean.data(), file.frames());
  expect_close(tensor(clean), noisy * 0.5, 1e-4);
}

TEST(Examples, UnsuitableAudioIsNamed) {
  const std::vector<float> samples(100);
  const auto clean = scratch("clean.wav");
  EXPECT_THAT(run_example("vad", vad_model(), samples, 44100), HasSubstr("rate of 44100 Hz"));
  EXPECT_THAT(run_example("vad", vad_model(), samples, 16000, 2), HasSubstr("2 channels"));
  EXPECT_THAT(run_example("denoise", halving_denoiser(), samples, 8000, 1, clean),
              HasSubstr("rate of 8000 Hz"));
  EXPECT_THAT(
      run_example("denoise", halving_denoiser(), samples, 16000, 2, clean),
      testing::EndsWith("2 channels, but the model takes mono audio at 16000 Hz\nexit 1\n"));
  EXPECT_FALSE(std::filesystem::exists(clean));
}

}  // namespace
}  // namespace revenant::onnx_test
