#include "revenant/base/zip_directory.h"

#include <algorithm>

#include "revenant/base/zip_format.h"

namespace revenant::zip {
namespace {

[[noreturn]] void refuse_damaged(std::string_view cause) {
  bad_format("the zip archive is cut off or damaged (", cause, "). Copy or download it again.");
}

// Takes the fields of a record in turn.
class Fields {
 public:
  explicit Fields(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  size_t size() const { return rest_.size(); }

  std::string_view take(uint64_t count) {
    if (count > rest_.size()) refuse_damaged("a record ends early");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  // A little-endian integer.
  uint64_t number(size_t width) {
    const std::string_view bytes = take(width);
    uint64_t value = 0;
    for (size_t i = width; i-- > 0;) value = value << 8 | static_cast<uint8_t>(bytes[i]);
    return value;
  }

  void expect(std::string_view signature, std::string_view record) {
    if (take(signature.size()) != signature) refuse_damaged(text(record, " is missing"));
  }

 private:
  std::string_view rest_;
};

std::string read_exactly(const InputFile& file, uint64_t offset, uint64_t count) {
  file.require(offset, count, "a record of the zip archive");
  return file.read_text(offset, count);
}

struct DirectoryPlace {
  uint64_t entries;
  uint64_t bytes;
  uint64_t offset;
};

DirectoryPlace place_from_zip64(const InputFile& file, std::string_view locator_bytes) {
  Fields locator(locator_bytes);
  locator.take(8);  // Signature and disk.
  const std::string record = read_exactly(file, locator.number(8), kZip64EndBytes);
  Fields end(record);
  end.expect(kZip64End, "the Zip64 end record");
  end.take(28);  // Its size, versions, disks, and the entries on this disk.
  return {.entries = end.number(8), .bytes = end.number(8), .offset = end.number(8)};
}

// The end record is the last thing in an archive but for a comment, so it has to be searched for.
DirectoryPlace find_directory(const InputFile& file) {
  constexpr uint64_t kLongestComment = 0xFFFF;
  const uint64_t count = std::min(file.size(), kZip64LocatorBytes + kEndBytes + kLongestComment);
  const std::string bytes = read_exactly(file, file.size() - count, count);
  const std::string_view tail = bytes;
  for (size_t at = count < kEndBytes ? 0 : count - kEndBytes + 1; at-- > 0;) {
    if (!tail.substr(at).starts_with(kEnd)) continue;
    Fields end(tail.substr(at));
    end.take(10);  // Signature, disks, and the entries on this disk.
    const DirectoryPlace place{
        .entries = end.number(2), .bytes = end.number(4), .offset = end.number(4)};
    const uint64_t comment_bytes = end.number(2);
    if (comment_bytes > end.size()) continue;
    if (at < kZip64LocatorBytes) return place;
    const std::string_view locator = tail.substr(at - kZip64LocatorBytes);
    return locator.starts_with(kZip64Locator) ? place_from_zip64(file, locator) : place;
  }
  refuse_damaged("it has no directory at its end");
}

void widen_from_zip64(Fields extras, Entry& entry) {
  constexpr size_t kExtraHeaderBytes = 4;
  while (extras.size() >= kExtraHeaderBytes) {
    const uint64_t kind = extras.number(2);
    Fields extra(extras.take(extras.number(2)));
    if (kind != kZip64Extra) continue;
    for (uint64_t* value : {&entry.size, &entry.packed_size, &entry.header_offset}) {
      if (*value == kSeeZip64) *value = extra.number(8);
    }
    return;
  }
}

Entry take_entry(Fields& directory) {
  directory.expect(kDirectoryEntry, "an entry of its directory");
  Entry entry;
  directory.take(4);  // Versions.
  entry.flags = directory.number(2);
  entry.method = directory.number(2);
  directory.take(4);  // Time and date.
  entry.crc = directory.number(4);
  entry.packed_size = directory.number(4);
  entry.size = directory.number(4);
  const uint64_t name_bytes = directory.number(2);
  const uint64_t extra_bytes = directory.number(2);
  const uint64_t comment_bytes = directory.number(2);
  directory.take(8);  // Disk and attributes.
  entry.header_offset = directory.number(4);
  entry.name = directory.take(name_bytes);
  widen_from_zip64(Fields(directory.take(extra_bytes)), entry);
  directory.take(comment_bytes);
  return entry;
}

}  // namespace

std::vector<Entry> read_directory(const InputFile& file) {
  const DirectoryPlace place = find_directory(file);
  const std::string bytes = read_exactly(file, place.offset, place.bytes);
  std::vector<Entry> entries;
  for (Fields directory(bytes); !directory.empty();) entries.push_back(take_entry(directory));
  // Some writers let the 16-bit count wrap around.
  if (static_cast<uint16_t>(entries.size()) != static_cast<uint16_t>(place.entries)) {
    refuse_damaged(text("its directory has ", entries.size(), " entries, not ", place.entries));
  }
  return entries;
}

uint64_t data_offset(const InputFile& file, const Entry& entry) {
  const std::string bytes = read_exactly(file, entry.header_offset, kLocalHeaderBytes);
  Fields header(bytes);
  header.expect(kLocalHeader, text("the header of ", quote(entry.name)));
  header.take(22);  // What the directory says too.
  const uint64_t name_bytes = header.number(2);
  const uint64_t extra_bytes = header.number(2);
  const uint64_t offset = entry.header_offset + kLocalHeaderBytes + name_bytes + extra_bytes;
  file.require(offset, entry.packed_size, quote(entry.name));
  return offset;
}

}  // namespace revenant::zip
