#include <zlib.h>

#include <algorithm>
#include <unordered_set>

#include "revenant/base/limits.h"
#include "revenant/base/zip.h"
#include "revenant/base/zip_directory.h"
#include "revenant/base/zip_format.h"

namespace revenant::zip {
namespace {

constexpr uint64_t kBufferBytes = 1 << 16;

bool is_clutter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

bool has_possible_size(const Entry& entry, uint64_t file_bytes) {
  constexpr uint64_t kBestDeflateRatio = 1032;
  if (entry.packed_size > file_bytes) return false;
  if (entry.method == kDeflated) return entry.size / kBestDeflateRatio <= entry.packed_size;
  return entry.method != kStored || (entry.flags & kEncrypted) != 0 ||
         entry.size == entry.packed_size;
}

// Reads one member from its start to its end. The file and the entry must outlive it.
class MemberStream {
 public:
  // With `verify`, it sums what it passes over, for finish().
  MemberStream(const InputFile& file, const Entry& entry, bool verify)
      : file_(file), entry_(entry), start_(data_offset(file, entry)), verify_(verify) {
    if ((entry.flags & kEncrypted) != 0) refuse_member("it is encrypted");
    if (entry.method == kStored) return;
    if (entry.method != kDeflated) {
      refuse_member(text("it has compression method ", entry.method, ", and only 0 (stored) and 8 ",
                         "(deflated) are supported. Unpack the archive and zip it again."));
    }
    packed_.resize(std::min(kBufferBytes, entry.packed_size));
    // A negative window size asks for deflate without zlib's own header.
    if (inflateInit2(&inflater_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  ~MemberStream() {
    if (entry_.method == kDeflated) inflateEnd(&inflater_);
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;

  bool can_reach(const Entry& entry, uint64_t offset) const {
    return &entry == &entry_ && offset >= offset_;
  }

  // Requires can_reach(entry, offset).
  void read(uint64_t offset, std::span<std::byte> out) {
    if (offset > entry_.size || out.size() > entry_.size - offset) refuse_member("it ends early");
    skip_to(offset);
    // In pieces that are still in the cache when they are summed.
    constexpr size_t kPieceBytes = 1 << 18;
    for (size_t at = 0; at < out.size(); at += kPieceBytes) {
      read_next(out.subspan(at, std::min(kPieceBytes, out.size() - at)));
    }
  }

  // Reads the rest, and compares the member's length and checksum with the directory's.
  void finish() {
    skip_to(entry_.size);
    std::byte extra{};
    if (entry_.method == kDeflated && inflate_into({&extra, 1}) != 0) {
      refuse_member("it is too long");
    }
    if (crc_ != entry_.crc) refuse_member(text("its CRC is ", crc_, ", not ", entry_.crc));
  }

 private:
  [[noreturn]] void refuse_member(std::string_view cause) const {
    bad_format(quote(entry_.name), " in the zip archive is damaged or cannot be read: ", cause);
  }

  void skip_to(uint64_t offset) {
    if (entry_.method == kStored && !verify_) offset_ = offset;
    std::vector<std::byte> scratch(std::min(kBufferBytes, offset - offset_));
    while (offset_ < offset) {
      read_next(std::span(scratch).first(std::min<uint64_t>(scratch.size(), offset - offset_)));
    }
  }

  void read_next(std::span<std::byte> out) {
    if (entry_.method == kStored) {
      file_.read(start_ + offset_, out);
    } else if (inflate_into(out) != out.size()) {
      refuse_member("it ends early");
    }
    if (verify_) crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(out.data()), out.size());
    offset_ += out.size();
  }

  // Gives the number of bytes made, which is less than asked for only at the end of the data.
  size_t inflate_into(std::span<std::byte> out) {
    inflater_.next_out = reinterpret_cast<Bytef*>(out.data());
    inflater_.avail_out = static_cast<uInt>(out.size());
    while (inflater_.avail_out > 0) {
      if (inflater_.avail_in == 0) refill();
      const int status = inflate(&inflater_, Z_NO_FLUSH);
      if (status == Z_STREAM_END) break;
      if (status == Z_MEM_ERROR) throw std::bad_alloc();
      if (status != Z_OK) refuse_member(inflater_.msg != nullptr ? inflater_.msg : "it ends early");
    }
    return out.size() - inflater_.avail_out;
  }

  void refill() {
    const uint64_t count = std::min<uint64_t>(packed_.size(), entry_.packed_size - packed_offset_);
    file_.read(start_ + packed_offset_, std::span(packed_).first(count));
    packed_offset_ += count;
    inflater_.next_in = reinterpret_cast<Bytef*>(packed_.data());
    inflater_.avail_in = static_cast<uInt>(count);
  }

  const InputFile& file_;
  const Entry& entry_;
  uint64_t start_;
  bool verify_;
  uint64_t offset_ = 0;
  uLong crc_ = 0;

  // For a deflated member.
  z_stream inflater_{};
  std::vector<std::byte> packed_;
  uint64_t packed_offset_ = 0;
};

}  // namespace

class Archive::Body {
 public:
  explicit Body(const InputFile& file) : file_(file), entries_(read_directory(file)) {
    const Limit expansion = expansion_limit(file.size());
    uint64_t total = 0;
    for (uint64_t position = 0; position < entries_.size(); ++position) {
      const Entry& entry = entries_[position];
      if (is_clutter(entry.name)) continue;
      if (!has_possible_size(entry, file.size())) {
        bad_format("the zip archive is damaged: ", quote(entry.name), " claims to be ", entry.size,
                   " bytes, packed into ", entry.packed_size);
      }
      expansion.check(entry.size);
      expansion.check(total += entry.size);
      members.push_back({entry.name, entry.size, position});
    }
  }

  void read(const Member& member, uint64_t offset, std::span<std::byte> out) {
    const Entry& entry = entries_[member.position];
    // PyTorch can be told to write no checksums.
    if (entry.crc != 0 && !checked_.contains(member.position)) {
      MemberStream whole(file_, entry, true);
      whole.read(offset, out);
      whole.finish();
      checked_.insert(member.position);
      return;
    }
    // A stream that throws is dropped, since its place is then unknown.
    std::unique_ptr<MemberStream> stream = std::move(last_stream_);
    if (!stream || !stream->can_reach(entry, offset)) {
      stream = std::make_unique<MemberStream>(file_, entry, false);
    }
    stream->read(offset, out);
    last_stream_ = std::move(stream);
  }

  void peek(const Member& member, std::span<std::byte> out) const {
    MemberStream(file_, entries_[member.position], false).read(0, out);
  }

  std::vector<Member> members;

 private:
  InputFile file_;
  std::vector<Entry> entries_;
  std::unordered_set<uint64_t> checked_;
  // Kept open, so that views of one compressed storage are read in one pass.
  std::unique_ptr<MemberStream> last_stream_;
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
