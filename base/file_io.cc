#include "revenant/base/file_io.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>

namespace revenant {
namespace {

namespace fs = std::filesystem;

constexpr mode_t kNewFileMode = 0666;

[[noreturn]] void fail_with_errno(std::string_view attempt) {
  const int cause = errno;
  fail(cause == ENOMEM ? ErrorKind::kLimit : ErrorKind::kIo, "cannot ", attempt, ": ",
       std::generic_category().message(cause));
}

void require_regular(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail(ErrorKind::kIo, "is a folder, not a file");
  if (!S_ISREG(status.st_mode)) fail(ErrorKind::kIo, "is a pipe or device, not a regular file");
}

// Tells one content of an open file from the next. Renaming or deleting the file leaves it alone.
struct Version {
  explicit Version(const struct stat& status)
      : size(static_cast<uint64_t>(status.st_size)),
        seconds(status.st_mtim.tv_sec),
        nanoseconds(status.st_mtim.tv_nsec) {}
  bool operator==(const Version&) const = default;

  uint64_t size;
  int64_t seconds;
  int64_t nanoseconds;
};

struct stat status_of(int descriptor) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) fail_with_errno("read it");
  return status;
}

// Files are stamped by a clock that ticks, so a second write within one tick would leave no trace.
void wait_out_tick(const Version& version) {
  constexpr std::chrono::duration<double> kLongestTick(0.01);
  const std::chrono::duration<double> written(static_cast<double>(version.seconds) +
                                              static_cast<double>(version.nanoseconds) * 1e-9);
  const auto age = std::chrono::system_clock::now().time_since_epoch() - written;
  if (age > -kLongestTick && age < kLongestTick) std::this_thread::sleep_for(kLongestTick - age);
}

// Saving through a symbolic link replaces the file that it points to, not the link.
fs::path follow_links(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  for (int hops = 0; hops < kMostLinks && fs::is_symlink(path, error); ++hops) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  return path;
}

fs::path folder_of(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

// Offers unused names in `folder` until `create` takes one.
template <typename Create>
fs::path create_temporary(const fs::path& folder, const Create& create) {
  static std::atomic<uint64_t> count = 0;
  while (true) {
    fs::path path = folder / text(".revenant-", getpid(), "-", count++, ".tmp");
    if (create(path.c_str())) return path;
    if (errno != EEXIST) fail_with_errno("create a file in its folder");
  }
}

// A file with no name leaves nothing behind when the process is killed. Not every system has them.
int open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, kNewFileMode);
  }
#endif
  return -1;
}

// Makes a rename durable. The new file is already in place, so a failure is not reported.
void sync_folder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

struct InputFile::Descriptor {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  explicit Descriptor(const fs::path& path)
      : number(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (number < 0) fail_with_errno("open it");
  }
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  int number;
  std::optional<Version> opened;
};

InputFile::InputFile(const fs::path& path) {
  auto descriptor = std::make_shared<Descriptor>(path);
  const struct stat status = status_of(descriptor->number);
  require_regular(status);
  const Version& version = descriptor->opened.emplace(status);
  wait_out_tick(version);
  size_ = version.size;
  descriptor_ = std::move(descriptor);
}

void InputFile::require(uint64_t offset, uint64_t count, std::string_view what) const {
  if (offset <= size_ && count <= size_ - offset) return;
  bad_format("the file is cut off: it ends after ", size_, " bytes, but ", what, " needs ", count,
             " from byte ", offset, ". Copy or download it again.");
}

void InputFile::read(uint64_t offset, std::span<std::byte> out) const {
  require(offset, out.size());
  if (!descriptor_) {
    std::ranges::copy(memory_.subspan(offset, out.size()), out.begin());
    return;
  }
  while (!out.empty()) {
    const ssize_t got =
        pread(descriptor_->number, out.data(), out.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_with_errno("read it");
    if (got == 0) fail(ErrorKind::kIo, "the file was cut short while it was being read");
    out = out.subspan(static_cast<size_t>(got));
    offset += static_cast<uint64_t>(got);
  }
  if (Version(status_of(descriptor_->number)) != descriptor_->opened) {
    fail(ErrorKind::kIo, "the file changed after it was opened. Try again once it is written.");
  }
}

std::string InputFile::read_text(uint64_t offset, uint64_t count) const {
  if (offset >= size_) return {};
  std::string bytes(std::min(count, size_ - offset), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

AtomicFile::AtomicFile(const fs::path& destination) : destination_(follow_links(destination)) {
  struct stat existing{};
  const bool exists = stat(destination_.c_str(), &existing) == 0;
  if (exists) require_regular(existing);
  if (exists ? access(destination_.c_str(), W_OK) != 0 : errno != ENOENT) {
    fail_with_errno("write it");
  }
  const fs::path folder = folder_of(destination_);
  if (access(folder.c_str(), F_OK) != 0) {
    fail(ErrorKind::kIo, "its folder ", quote(folder.string()), " does not exist");
  }
  descriptor_ = open_unnamed(folder);
  if (descriptor_ < 0) {
    temporary_ = create_temporary(folder, [&](const char* name) {
      descriptor_ = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode);
      return descriptor_ >= 0;
    });
  }
  // Some file systems have no permissions to keep.
  if (exists) std::ignore = fchmod(descriptor_, existing.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write_at(uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t put = pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) fail_with_errno("write it");
    bytes = bytes.subspan(static_cast<size_t>(put));
    offset += static_cast<uint64_t>(put);
    size_ = std::max(size_, offset);
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0 && errno != EINVAL) fail_with_errno("write it");
  const fs::path folder = folder_of(destination_);
  if (temporary_.empty()) {
    const std::string self = text("/proc/self/fd/", descriptor_);
    temporary_ = create_temporary(folder, [&](const char* name) {
      return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
    });
  }
  if (rename(temporary_.c_str(), destination_.c_str()) != 0) fail_with_errno("replace it");
  temporary_.clear();
  sync_folder(folder);
}

ReadBytes bytes_at(InputFile file, uint64_t start) {
  return [file = std::move(file), start](uint64_t offset, std::span<std::byte> out) {
    file.read(start + offset, out);
  };
}

std::string extension_of(const fs::path& path) { return lower_case(path.extension().string()); }

}  // namespace revenant
