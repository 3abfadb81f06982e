#include <zlib.h>

#include <algorithm>
#include <unordered_set>

#include "revenant/base/zip.h"
#include "revenant/base/zip_format.h"

namespace revenant::zip {
namespace {

constexpr uint64_t kMost16Bit = 0xFFFF;
// The versions of the format that a reader needs, times ten.
constexpr uint64_t kPlainVersion = 20;
constexpr uint64_t kZip64Version = 45;
constexpr uint64_t kMadeOnUnix = 3 << 8 | kZip64Version;

// A little-endian integer.
std::string number(uint64_t value, size_t width) {
  std::string bytes;
  for (size_t i = 0; i < width; ++i) bytes += static_cast<char>(value >> 8 * i);
  return bytes;
}

std::string narrowed(uint64_t value) { return number(std::min(value, kSeeZip64), 4); }

// The extra field that holds those of `values` that do not fit in 32 bits, or "".
std::string zip64_extra(std::initializer_list<uint64_t> values) {
  std::string wide;
  for (const uint64_t value : values) {
    if (value >= kSeeZip64) wide += number(value, 8);
  }
  return wide.empty() ? "" : text(number(kZip64Extra, 2), number(wide.size(), 2), wide);
}

// The fields that a local header and a directory entry have in common.
std::string common_fields(const NewMember& member, uint64_t crc, const std::string& extra) {
  constexpr uint64_t kMidnight = 0;
  constexpr uint64_t kFirstOfJanuary1980 = 1 << 5 | 1;
  return text(number(extra.empty() ? kPlainVersion : kZip64Version, 2), number(kUtf8Name, 2),
              number(kStored, 2), number(kMidnight, 2), number(kFirstOfJanuary1980, 2),
              number(crc, 4), narrowed(member.size), narrowed(member.size),
              number(member.name.size(), 2), number(extra.size(), 2));
}

std::string local_header(const NewMember& member, uint64_t crc) {
  const std::string extra = zip64_extra({member.size, member.size});
  return text(kLocalHeader, common_fields(member, crc, extra), member.name, extra);
}

std::string directory_entry(const NewMember& member, uint64_t crc, uint64_t header_offset) {
  constexpr uint64_t kRegularFileMode = uint64_t{0100644} << 16;
  const std::string no_comment_disk_or_type(6, '\0');
  const std::string extra = zip64_extra({member.size, member.size, header_offset});
  return text(kDirectoryEntry, number(kMadeOnUnix, 2), common_fields(member, crc, extra),
              no_comment_disk_or_type, number(kRegularFileMode, 4), narrowed(header_offset),
              member.name, extra);
}

// What follows a directory of `entries` that takes `bytes` from `offset`.
std::string end_records(uint64_t entries, uint64_t bytes, uint64_t offset) {
  std::string records;
  if (entries >= kMost16Bit || bytes >= kSeeZip64 || offset >= kSeeZip64) {
    constexpr uint64_t kBytesAfterSizeField = kZip64EndBytes - 12;
    const std::string first_disk = number(0, 4);
    const std::string disk_count = number(1, 4);
    records = text(kZip64End, number(kBytesAfterSizeField, 8), number(kMadeOnUnix, 2),
                   number(kZip64Version, 2), first_disk, first_disk, number(entries, 8),
                   number(entries, 8), number(bytes, 8), number(offset, 8));
    records += text(kZip64Locator, first_disk, number(offset + bytes, 8), disk_count);
  }
  const std::string first_disk = number(0, 2);
  const std::string count = number(std::min(entries, kMost16Bit), 2);
  const std::string no_comment = number(0, 2);
  return text(records, kEnd, first_disk, first_disk, count, count, narrowed(bytes),
              narrowed(offset), no_comment);
}

// Names are marked as UTF-8, and other readers refuse the whole archive if one is not.
bool is_valid_name(std::string name) {
  std::erase_if(name, [](char c) { return c == '\t' || c == '\n' || c == '\r'; });
  return printable(name) == name;
}

void check_names(const std::vector<NewMember>& members) {
  std::unordered_set<std::string_view> seen;
  for (const NewMember& member : members) {
    if (member.name.size() > kMost16Bit || !is_valid_name(member.name) ||
        !seen.insert(member.name).second) {
      refuse("a zip archive cannot hold the name ", quote(member.name));
    }
  }
}

// Gives the checksum.
uint64_t write_data(AtomicFile& file, const NewMember& member) {
  const uint64_t start = file.size();
  const NextPiece next = member.open();
  uLong crc = 0;
  for (std::span<const std::byte> piece = next(); !piece.empty(); piece = next()) {
    crc = crc32_z(crc, reinterpret_cast<const Bytef*>(piece.data()), piece.size());
    file.write(piece);
  }
  if (file.size() - start != member.size) {
    refuse(quote(member.name), " should have ", member.size, " bytes, but has ",
           file.size() - start);
  }
  return crc;
}

}  // namespace

void write(AtomicFile& file, const std::vector<NewMember>& members) {
  check_names(members);
  std::string directory;
  for (const NewMember& member : members) {
    // The header comes before the data, but holds its checksum, so it is written twice.
    const uint64_t header_offset = file.size();
    file.write(local_header(member, 0));
    const uint64_t crc = write_data(file, member);
    const std::string header = local_header(member, crc);
    file.write_at(header_offset, std::as_bytes(std::span(header)));
    directory += directory_entry(member, crc, header_offset);
  }
  file.write(directory + end_records(members.size(), directory.size(), file.size()));
}

}  // namespace revenant::zip
