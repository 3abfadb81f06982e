// Removes the noise from speech as a plug-in would: in place, in whatever blocks the host has.
//   denoise gtcrn.rvn noisy.wav clean.wav
// The model is a streaming one from audio to audio, float32[time], as export_gtcrn.py writes.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <sndfile.hh>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "revenant/export/rvn.h"
#include "revenant/runtime/session.h"

namespace {

using revenant::Session;
using revenant::Status;

// The host's block. It need not have anything to do with the model's hop.
constexpr size_t kBlock = 160;

int sample_rate_of(const revenant::Program& program) {
  const auto found = program.metadata().find("sample_rate");
  if (found == program.metadata().end())
    throw std::runtime_error("the model's metadata has no sample_rate");
  return std::stoi(found->second);
}

std::vector<float> read_speech(const std::string& path, int sample_rate) {
  SndfileHandle file(path);
  if (file.error() != 0) throw std::runtime_error(path + ": " + file.strError());
  if (file.samplerate() != sample_rate || file.channels() != 1) {
    throw std::runtime_error(
        path +
        (file.channels() != 1
             ? " has " + std::to_string(file.channels()) + " channels"
             : " has a sample rate of " + std::to_string(file.samplerate()) + " Hz") +
        ", but the model takes mono audio at " + std::to_string(sample_rate) + " Hz");
  }
  std::vector<float> samples(file.frames());
  samples.resize(file.readf(samples.data(), file.frames()));
  return samples;
}

void write_speech(const std::string& path, const std::vector<float>& samples, int sample_rate) {
  SndfileHandle file(path, SFM_WRITE, SF_FORMAT_WAV | SF_FORMAT_PCM_16, 1, sample_rate);
  file.command(SFC_SET_CLIPPING, nullptr, SF_TRUE);
  if (file.error() != 0 ||
      file.writef(samples.data(), std::ssize(samples)) != std::ssize(samples)) {
    throw std::runtime_error(path + ": " + file.strError());
  }
}

std::vector<float> denoise(Session& session, std::vector<float> samples) {
  session.prepare({{revenant::Dim("time", {.max = kBlock})}});
  // What comes out is late, so silence pushes the last of it through.
  const int64_t latency = session.latency();
  samples.resize(samples.size() + latency);
  for (std::span<float> rest = samples; !rest.empty();) {
    const std::span<float> block = rest.first(std::min(kBlock, rest.size()));
    const Status status = session.process({block}, {block});
    if (status != Status::kOk) throw std::runtime_error(std::string(to_string(status)));
    rest = rest.subspan(block.size());
  }
  samples.erase(samples.begin(), samples.begin() + latency);
  return samples;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: denoise MODEL.rvn NOISY.wav CLEAN.wav\n", stderr);
    return 2;
  }
  try {
    // `bazel run` starts a program in another folder than the user's.
    if (const char* folder = std::getenv("BUILD_WORKING_DIRECTORY")) {
      std::filesystem::current_path(folder);
    }
    const revenant::Program program = revenant::load(std::filesystem::path(argv[1]));
    const int sample_rate = sample_rate_of(program);
    Session session{revenant::Model(program)};
    write_speech(argv[3], denoise(session, read_speech(argv[2], sample_rate)), sample_rate);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "denoise: %s\n", error.what());
    return 1;
  }
  return 0;
}
