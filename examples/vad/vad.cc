// Prints the speech segments of a WAV file, as found by a Silero VAD model.
//   vad silero_vad.onnx speech.wav
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <sndfile.hh>
#include <stdexcept>
#include <string>
#include <vector>

#include "revenant/export/onnx/onnx.h"
#include "revenant/runtime/session.h"
#include "revenant/tensor/functions.h"

namespace {

using revenant::Status;

constexpr float kSpeechStartsAbove = 0.5F;
constexpr float kSpeechEndsBelow = 0.35F;
constexpr double kShortestSilence = 0.1;  // Seconds.
constexpr double kShortestSpeech = 0.25;

// `bazel run` starts a program in another folder than the user's.
std::filesystem::path user_path(const char* argument) {
  const char* folder = std::getenv("BUILD_WORKING_DIRECTORY");
  return std::filesystem::path(folder != nullptr ? folder : "") / argument;
}

SndfileHandle open_audio(const std::string& path) {
  SndfileHandle audio(path);
  if (audio.error() != 0) throw std::runtime_error(path + ": " + audio.strError());
  if (audio.channels() != 1) {
    throw std::runtime_error(path + " has " + std::to_string(audio.channels()) +
                             " channels, but the model takes one");
  }
  if (audio.samplerate() != 16000 && audio.samplerate() != 8000) {
    throw std::runtime_error(path + " has a sample rate of " + std::to_string(audio.samplerate()) +
                             " Hz, but the model takes 16000 or 8000");
  }
  return audio;
}

// Turns each frame's probability of speech into printed segments.
class Segmenter {
 public:
  void add(float probability, double time) {
    if (probability >= kSpeechStartsAbove) {
      start_ = start_.value_or(time);
      silence_.reset();
    } else if (start_ && probability < kSpeechEndsBelow) {
      silence_ = silence_.value_or(time);
      if (time - *silence_ >= kShortestSilence) finish(time);
    }
  }

  void finish(double time) {
    const double end = silence_.value_or(time);
    if (start_ && end - *start_ >= kShortestSpeech) std::printf("%.3f %.3f\n", *start_, end);
    start_.reset();
    silence_.reset();
  }

 private:
  std::optional<double> start_;
  std::optional<double> silence_;
};

void print_segments(const std::filesystem::path& model, const std::filesystem::path& wav) {
  SndfileHandle audio = open_audio(wav);
  const int64_t rate = audio.samplerate();
  const int64_t frame = rate == 16000 ? 512 : 256;
  const int64_t context = frame / 8;  // The end of the frame before goes first.

  revenant::Session session(
      revenant::Model(revenant::load_onnx(model)
                          .with_state("stateN", "state", revenant::zeros({2, 1, 128}))
                          .with_fixed_input("sr", revenant::tensor({rate}))));
  session.prepare({revenant::InputSpec{1, context + frame}});

  std::vector<float> window(context + frame);
  std::vector<float> probability(1);
  Segmenter segmenter;
  double time = 0;
  while (const sf_count_t count = audio.readf(&window[context], frame)) {
    std::fill(window.begin() + context + count, window.end(), 0.0F);
    const Status status = session.step({window}, {probability});
    if (status != Status::kOk) throw std::runtime_error(std::string(to_string(status)));
    segmenter.add(probability[0], time);
    time += static_cast<double>(count) / static_cast<double>(rate);
    std::copy(window.end() - context, window.end(), window.begin());
  }
  segmenter.finish(time);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) {
    std::fputs("usage: vad SILERO_VAD.onnx AUDIO.wav\n", stderr);
    return 2;
  }
  try {
    print_segments(user_path(argv[1]), user_path(argv[2]));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "vad: %s\n", error.what());
    return 1;
  }
  return 0;
}
