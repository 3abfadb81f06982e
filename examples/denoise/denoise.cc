// Removes the noise from speech with a streaming GTCRN model, one spectrum at a time.
//   denoise gtcrn.onnx noisy.wav clean.wav
#include <fftw3.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <numbers>
#include <sndfile.hh>
#include <stdexcept>
#include <string>
#include <vector>

#include "revenant/export/onnx/onnx.h"
#include "revenant/runtime/session.h"

namespace {

using revenant::Session;
using revenant::Status;

constexpr int kSampleRate = 16000;
constexpr int kFrame = 512;
constexpr int kHop = kFrame / 2;
using Spectrum = std::array<float, kFrame + 2>;  // Each bin's real part, then its imaginary part.

// The square root of a Hann window. Applied twice, half-overlapping frames sum to one.
float window(int i) { return std::sin(std::numbers::pi_v<float> * static_cast<float>(i) / kFrame); }

std::vector<float> read_speech(const std::string& path) {
  SndfileHandle file(path);
  if (file.error() != 0) throw std::runtime_error(path + ": " + file.strError());
  if (file.samplerate() != kSampleRate || file.channels() != 1) {
    throw std::runtime_error(
        path +
        (file.channels() != 1
             ? " has " + std::to_string(file.channels()) + " channels"
             : " has a sample rate of " + std::to_string(file.samplerate()) + " Hz") +
        ", but GTCRN takes mono audio at 16000 Hz");
  }
  std::vector<float> samples(file.frames());
  samples.resize(file.readf(samples.data(), file.frames()));
  return samples;
}

void write_speech(const std::string& path, const std::vector<float>& samples) {
  SndfileHandle file(path, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1, kSampleRate);
  file.command(SFC_SET_CLIPPING, nullptr, SF_TRUE);
  if (file.error() != 0 ||
      file.writef(samples.data(), std::ssize(samples)) != std::ssize(samples)) {
    throw std::runtime_error(path + ": " + file.strError());
  }
}

Session open_model(const std::filesystem::path& path) {
  revenant::Program program = revenant::load_onnx(path);
  for (const std::string cache : {"conv_cache", "tra_cache", "inter_cache"}) {
    program = program.with_state(cache + "_out", cache);
  }
  Session session{revenant::Model(program)};
  session.prepare();
  return session;
}

std::vector<float> denoise(Session& session, std::vector<float> noisy) {
  std::array<float, kFrame> frame{};
  Spectrum mixed{};
  Spectrum enhanced{};
  const auto bins = [](Spectrum& values) {
    return reinterpret_cast<fftwf_complex*>(values.data());
  };
  using Plan = std::unique_ptr<fftwf_plan_s, void (*)(fftwf_plan)>;
  const Plan analyse(fftwf_plan_dft_r2c_1d(kFrame, frame.data(), bins(mixed), FFTW_ESTIMATE),
                     fftwf_destroy_plan);
  const Plan synthesise(fftwf_plan_dft_c2r_1d(kFrame, bins(enhanced), frame.data(), FFTW_ESTIMATE),
                        fftwf_destroy_plan);

  // Silence at both ends puts every sample in two frames.
  const auto length = std::ssize(noisy);
  noisy.insert(noisy.begin(), kHop, 0.0F);
  noisy.resize(noisy.size() + kFrame);
  std::vector<float> clean(noisy.size());
  for (size_t start = 0; start + kFrame <= noisy.size(); start += kHop) {
    for (int i = 0; i < kFrame; ++i) frame[i] = noisy[start + i] * window(i);
    fftwf_execute(analyse.get());
    const Status status = session.step({mixed}, {enhanced});
    if (status != Status::kOk) throw std::runtime_error(std::string(to_string(status)));
    fftwf_execute(synthesise.get());
    for (int i = 0; i < kFrame; ++i) clean[start + i] += frame[i] * window(i) / kFrame;
  }
  return {clean.begin() + kHop, clean.begin() + kHop + length};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: denoise GTCRN.onnx NOISY.wav CLEAN.wav\n", stderr);
    return 2;
  }
  try {
    // `bazel run` starts a program in another folder than the user's.
    if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
      std::filesystem::current_path(folder);
    }
    Session session = open_model(argv[1]);
    write_speech(argv[3], denoise(session, read_speech(argv[2])));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "denoise: %s\n", error.what());
    return 1;
  }
  return 0;
}
