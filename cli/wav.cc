#include "revenant/cli/wav.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <exception>
#include <filesystem>
#include <memory>
#include <span>
#include <vector>

#include "revenant/base/file_io.h"
#include "revenant/cli/sndfile.h"
#include "revenant/cli/terminal.h"
#include "revenant/tensor/functions.h"

namespace revenant::cli {
namespace {

using OpenFile = std::unique_ptr<sndfile::File, int (*)(sndfile::File*)>;

// A WAV file starts with a tag, the count of the bytes after the first eight, and "WAVE".
constexpr size_t kCountAt = 4;
constexpr size_t kCountedFrom = 8;
constexpr size_t kHeaderBytes = 12;

// libsndfile reads what there is of a file that was cut off, and says nothing.
bool is_cut_off(const InputFile& file) {
  if (file.read_text(0, kCountAt) != "RIFF") return false;
  uint32_t count = 0;
  file.read(kCountAt, std::as_writable_bytes(std::span(&count, 1)));
  // A program that wrote to a pipe could not know the count, and gave about the largest there is.
  constexpr uint32_t kUnknownFrom = 0x7fff0000;
  // Some programs count the first eight bytes too.
  return count < kUnknownFrom && count > file.size();
}

// Lets libsndfile write to an AtomicFile. No exception may pass through the library, so the first
// is kept for rethrow().
class Sink {
 public:
  explicit Sink(AtomicFile& file) : file_(file) {}

  // Their last argument is a Sink.
  static sndfile::VirtualIo callbacks() {
    return {.length = [](void* user) { return of(user).length(); },
            .seek = [](int64_t offset, int whence,
                       void* user) { return of(user).seek(offset, whence); },
            .read = [](void* /*bytes*/, int64_t /*count*/, void* /*user*/) { return int64_t{0}; },
            .write = [](const void* bytes, int64_t count,
                        void* user) { return of(user).write(bytes, count); },
            .tell = [](void* user) { return of(user).position_; }};
  }

  void rethrow() const {
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  static Sink& of(void* user) { return *static_cast<Sink*>(user); }

  int64_t length() const { return static_cast<int64_t>(file_.size()); }

  int64_t seek(int64_t offset, int whence) {
    if (whence == SEEK_SET) position_ = 0;
    if (whence == SEEK_END) position_ = length();
    return position_ += offset;
  }

  int64_t write(const void* bytes, int64_t count) {
    if (failure_) return 0;
    try {
      file_.write_at(position_, {static_cast<const std::byte*>(bytes), static_cast<size_t>(count)});
    } catch (...) {
      failure_ = std::current_exception();
      return 0;
    }
    position_ += count;
    return count;
  }

  AtomicFile& file_;
  int64_t position_ = 0;
  std::exception_ptr failure_;
};

void note_unplayable(std::span<const float> samples, const std::string& path) {
  int64_t not_finite = 0;
  int64_t too_loud = 0;
  float peak = 0;
  for (const float sample : samples) {
    if (!std::isfinite(sample)) {
      ++not_finite;
    } else if (std::abs(sample) > 1) {
      ++too_loud;
      peak = std::max(peak, std::abs(sample));
    }
  }
  if (not_finite > 0)
    note(text(printable(path), " has ", count_of(not_finite, "sample"), " of NaN or infinity"));
  if (too_loud > 0) {
    note(text(printable(path), " has ", count_of(too_loud, "sample"), " above full scale, up to ",
              rounded(peak), ". The file keeps such values, but a player will clip them."));
  }
}

}  // namespace

bool is_wav(const std::string& path) {
  const std::string start =
      in_file(path, [&] { return InputFile(path).read_text(0, kHeaderBytes); });
  return start.size() == kHeaderBytes && start.substr(kCountedFrom) == "WAVE" &&
         (start.starts_with("RIFF") || start.starts_with("RIFX") || start.starts_with("RF64"));
}

bool names_wav(const std::string& path) { return extension_of(path) == ".wav"; }

Sound read_wav(const std::string& path) {
  return in_file(path, [&] {
    const sndfile::Library& sf = sndfile::library();
    sndfile::Info info;
    // To libsndfile, the relative path "-" is standard input.
    const OpenFile file(sf.open(std::filesystem::absolute(path).c_str(), sndfile::kRead, &info),
                        sf.close);
    if (!file) bad_format("cannot read this WAV file: ", printable(sf.strerror(nullptr)));
    // The header's count of frames may be false, so memory is taken as the samples come.
    constexpr int64_t kFramesAtOnce = 4096;
    std::vector<float> samples;
    int64_t frames = 0;
    for (int64_t got = kFramesAtOnce; got == kFramesAtOnce; frames += got) {
      samples.resize((frames + kFramesAtOnce) * info.channels);
      got = sf.readf_float(file.get(), &samples[frames * info.channels], kFramesAtOnce);
    }
    if (sf.error(file.get()) != 0)
      bad_format("cannot read this WAV file: ", printable(sf.strerror(file.get())));
    samples.resize(frames * info.channels);
    if (is_cut_off(InputFile(path)))
      note(text(printable(path), " is cut off; using its first ", count_of(frames, "frame")));
    return Sound{tensor(samples, Shape{frames, info.channels}), info.sample_rate};
  });
}

void write_wav(const Sound& sound, const std::string& path) {
  const Tensor dense = sound.samples.contiguous();
  const std::span samples(static_cast<const float*>(dense.data_ptr()),
                          static_cast<size_t>(dense.numel().value()));
  in_file(path, [&] {
    // A plain WAV file counts its bytes, the header's included, in 32 bits.
    constexpr size_t kMostPlainBytes = 0xffff0000;
    const int container = samples.size_bytes() > kMostPlainBytes ? sndfile::kRf64 : sndfile::kWav;
    sndfile::Info info{.sample_rate = sound.sample_rate,
                       .channels = static_cast<int>(dense.size(1).value()),
                       .format = container | sndfile::kFloat};
    const sndfile::Library& sf = sndfile::library();
    AtomicFile destination(path);
    Sink sink(destination);
    sndfile::VirtualIo io = Sink::callbacks();
    OpenFile file(sf.open_virtual(&io, sndfile::kWrite, &info, &sink), sf.close);
    // That chunk holds the time of day, so equal sounds would make different files.
    if (file) sf.command(file.get(), sndfile::kSetAddPeakChunk, nullptr, 0);
    const int64_t frames = dense.size(0).value();
    if (!file || sf.writef_float(file.get(), samples.data(), frames) != frames) {
      sink.rethrow();
      fail(ErrorKind::kIo, "cannot write a WAV file: ", printable(sf.strerror(file.get())));
    }
    file.reset();  // Completes the header.
    sink.rethrow();
    destination.commit();
  });
  note_unplayable(samples, path);
}

}  // namespace revenant::cli
