#include <algorithm>
#include <cstdio>
#include <unordered_set>

#include "revenant/weights/limits.h"
#include "revenant/weights/zip.h"
#include "revenant/weights/zip_source.h"

namespace revenant::zip {
namespace {

class FileSource : public Source {
 public:
  FileSource(InputFile file, std::exception_ptr& failure)
      : Source(failure), file_(std::move(file)) {}

 private:
  int64_t serve(zip_source_cmd_t command, void* data, uint64_t length) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      case ZIP_SOURCE_STAT:
        return report_size(data, file_.size());
      case ZIP_SOURCE_SEEK:
        return seek(offset_, file_.size(), data, length);
      case ZIP_SOURCE_TELL:
        return static_cast<int64_t>(offset_);
      case ZIP_SOURCE_READ:
        length = std::min(length, file_.size() - offset_);
        file_.read(offset_, {static_cast<std::byte*>(data), length});
        offset_ += length;
        return static_cast<int64_t>(length);
      default:
        return 0;
    }
  }

  InputFile file_;
  uint64_t offset_ = 0;
};

bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

bool has_possible_size(const zip_stat_t& stat, uint64_t file_bytes) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  if (stat.comp_size > file_bytes) return false;
  if (stat.comp_method == ZIP_CM_DEFLATE) return stat.size / kBestDeflateRatio <= stat.comp_size;
  return stat.comp_method != ZIP_CM_STORE || stat.encryption_method != ZIP_EM_NONE ||
         stat.size == stat.comp_size;
}

}  // namespace

class Archive::Body {
 public:
  explicit Body(const InputFile& file) : source_(file, failure_) {
    zip_error_t error;
    zip_error_init(&error);
    archive_ = open_archive(source_, ZIP_RDONLY, &error);
    const std::string cause = zip_error_strerror(&error);
    zip_error_fini(&error);
    rethrow_failure(failure_);
    if (!archive_) {
      bad_format("the zip archive is cut off or damaged (", cause, "). Copy or download it again.");
    }
    list_members(file.size());
  }

  void read(const Member& member, uint64_t offset, std::span<std::byte> out) {
    const bool is_checked = checked_.contains(member.position);
    const bool can_go_on = is_checked && open_ && position_ == member.position && offset_ <= offset;
    if (!can_go_on) open(member);
    if (is_checked) seek(offset);
    skip(member, offset - offset_);
    read_next(member, out);
    if (!is_checked) check_rest(member);
  }

  void peek(const Member& member, std::span<std::byte> out) {
    open(member);
    read_next(member, out);
  }

  std::vector<Member> members;

 private:
  zip_stat_t stat_of(uint64_t position) {
    zip_stat_t stat;
    if (zip_stat_index(archive_.get(), position, ZIP_FL_ENC_RAW, &stat) != 0) {
      bad_format("the zip archive is damaged: ", zip_strerror(archive_.get()));
    }
    return stat;
  }

  void list_members(uint64_t file_bytes) {
    const Limit expansion = expansion_limit(file_bytes);
    const auto count = static_cast<uint64_t>(zip_get_num_entries(archive_.get(), 0));
    uint64_t total = 0;
    for (uint64_t position = 0; position < count; ++position) {
      const zip_stat_t stat = stat_of(position);
      std::string name = stat.name != nullptr ? stat.name : "";
      if (is_clutter(name)) continue;
      if (!has_possible_size(stat, file_bytes)) {
        bad_format("the zip archive is damaged: ", quote(name), " claims to be ", stat.size,
                   " bytes, packed into ", stat.comp_size);
      }
      expansion.check(stat.size);
      expansion.check(total += stat.size);
      members.push_back({std::move(name), stat.size, position});
    }
  }

  [[noreturn]] void refuse_member(const Member& member, std::string_view cause) {
    const std::string message =
        text(quote(member.name), " in the zip archive is damaged or cannot be read: ", cause);
    open_.reset();
    rethrow_failure(failure_);
    bad_format(message);
  }

  void open(const Member& member) {
    open_.reset(zip_fopen_index(archive_.get(), member.position, 0));
    if (!open_) refuse_member(member, zip_strerror(archive_.get()));
    position_ = member.position;
    offset_ = 0;
  }

  // Jumps ahead if the member is not compressed.
  void seek(uint64_t offset) {
    if (stat_of(position_).comp_method == ZIP_CM_STORE &&
        zip_fseek(open_.get(), static_cast<int64_t>(offset), SEEK_SET) == 0) {
      offset_ = offset;
    }
  }

  void read_next(const Member& member, std::span<std::byte> out) {
    constexpr size_t kMostAtOnce = 1 << 20;
    while (!out.empty()) {
      const int64_t got = zip_fread(open_.get(), out.data(), std::min(out.size(), kMostAtOnce));
      if (got <= 0)
        refuse_member(member, got < 0 ? zip_file_strerror(open_.get()) : "it ends early");
      out = out.subspan(static_cast<size_t>(got));
      offset_ += static_cast<uint64_t>(got);
    }
  }

  void skip(const Member& member, uint64_t count) {
    std::vector<std::byte> scratch(std::min<uint64_t>(count, 1 << 16));
    while (count > 0) {
      const uint64_t step = std::min<uint64_t>(count, scratch.size());
      read_next(member, std::span(scratch).first(step));
      count -= step;
    }
  }

  // libzip compares checksums when a read meets the end. PyTorch can be told to write none.
  void check_rest(const Member& member) {
    if (stat_of(member.position).crc != 0) {
      skip(member, member.size - offset_);
      std::byte extra{};
      const int64_t got = zip_fread(open_.get(), &extra, 1);
      if (got != 0)
        refuse_member(member, got < 0 ? zip_file_strerror(open_.get()) : "it is too long");
    }
    open_.reset();
    checked_.insert(member.position);
  }

  std::exception_ptr failure_;
  FileSource source_;
  ArchiveHandle archive_;
  std::unordered_set<uint64_t> checked_;
  // Kept open, so that views of one compressed storage are read in one pass.
  std::unique_ptr<zip_file_t, Closer> open_;
  uint64_t position_ = 0;
  uint64_t offset_ = 0;
};

Archive::Archive(const InputFile& file) : body_(std::make_shared<Body>(file)) {}

const std::vector<Member>& Archive::members() const { return body_->members; }

ReadBytes Archive::reader(const Member& member, uint64_t start) const {
  return [body = body_, member, start](uint64_t offset, std::span<std::byte> out) {
    body->read(member, start + offset, out);
  };
}

std::string Archive::read_text(const Member& member) const {
  std::string bytes(member.size, '\0');
  body_->read(member, 0, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

std::string Archive::peek(const Member& member, uint64_t count) const {
  std::string bytes(std::min(member.size, count), '\0');
  body_->peek(member, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

}  // namespace revenant::zip
