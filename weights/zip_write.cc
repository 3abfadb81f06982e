#include <algorithm>
#include <deque>
#include <tuple>

#include "revenant/weights/zip.h"
#include "revenant/weights/zip_source.h"

namespace revenant::zip {
namespace {

// An archive that does not exist yet.
class Destination : public Source {
 public:
  Destination(AtomicFile& file, std::exception_ptr& failure) : Source(failure), file_(file) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t length) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        return report_size(data, 0);
      case ZIP_SOURCE_SEEK_WRITE:
        return seek(offset_, file_.size(), data, length);
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<int64_t>(offset_);
      case ZIP_SOURCE_WRITE:
        file_.write_at(offset_, {static_cast<const std::byte*>(data), length});
        offset_ += length;
        return static_cast<int64_t>(length);
      default:
        return 0;
    }
  }

  AtomicFile& file_;
  uint64_t offset_ = 0;
};

class MemberSource : public Source {
 public:
  MemberSource(const NewMember& member, std::exception_ptr& failure)
      : Source(failure), member_(member) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t length) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT:
        return report_size(data, member_.size);
      case ZIP_SOURCE_OPEN:
        next_ = member_.open();
        return 0;
      case ZIP_SOURCE_READ:
        if (piece_.empty()) piece_ = next_();
        length = std::min<uint64_t>(length, piece_.size());
        std::ranges::copy(piece_.first(length), static_cast<std::byte*>(data));
        piece_ = piece_.subspan(length);
        return static_cast<int64_t>(length);
      case ZIP_SOURCE_CLOSE:
        next_ = nullptr;
        piece_ = {};
        return 0;
      default:
        return 0;
    }
  }

  const NewMember& member_;
  NextPiece next_;
  std::span<const std::byte> piece_;
};

bool add_member(zip_t* archive, const std::string& name, Source& source) {
  constexpr uint16_t kFirstOfJanuary1980 = (1 << 5) | 1;
  zip_source_t* handle = source.create();
  const int64_t added = zip_file_add(archive, name.c_str(), handle, ZIP_FL_ENC_UTF_8);
  if (added < 0) {
    zip_source_free(handle);
    return false;
  }
  const auto position = static_cast<uint64_t>(added);
  return zip_set_file_compression(archive, position, ZIP_CM_STORE, 0) == 0 &&
         zip_file_set_dostime(archive, position, 0, kFirstOfJanuary1980, 0) == 0;
}

}  // namespace

void write(AtomicFile& file, const std::vector<NewMember>& members) {
  std::exception_ptr failure;
  Destination destination(file, failure);
  std::deque<MemberSource> sources;
  ArchiveHandle archive = open_archive(destination, ZIP_CREATE | ZIP_TRUNCATE, nullptr);
  if (!archive) fail(ErrorKind::kIo, "cannot start a zip archive");
  zip_set_archive_flag(archive.get(), ZIP_AFL_CREATE_OR_KEEP_FILE_FOR_EMPTY_ARCHIVE, 1);
  for (const NewMember& member : members) {
    if (member.name.find('\0') != std::string::npos ||
        !add_member(archive.get(), member.name, sources.emplace_back(member, failure))) {
      refuse("a zip archive cannot hold the name ", quote(member.name));
    }
  }
  if (zip_close(archive.get()) != 0) {
    rethrow_failure(failure);
    fail(ErrorKind::kIo, "cannot write the zip archive: ", zip_strerror(archive.get()));
  }
  std::ignore = archive.release();  // Closing freed it.
}

}  // namespace revenant::zip
