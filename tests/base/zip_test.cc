#include "revenant/base/zip.h"

#include <zlib.h>

#include <random>
#include <utility>

#include "revenant/tests/weights/scratch.h"

namespace revenant::test {
namespace {

std::string little_endian(uint64_t value, size_t width) {
  return {reinterpret_cast<const char*>(&value), width};
}

std::string deflated(const std::string& bytes) {
  uLongf size = compressBound(bytes.size());
  std::string packed(size, '\0');
  compress(reinterpret_cast<Bytef*>(packed.data()), &size,
           reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return packed.substr(2, size - 6);  // Without zlib's header and checksum.
}

// An archive of one member, "m", whose fields a test can spoil.
struct OneMember {
  explicit OneMember(const std::string& content)
      : packed(deflated(content)),
        size(content.size()),
        crc(crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size())) {}

  // As PyTorch writes it: the local header has no sizes, and is padded with an extra field.
  std::string bytes() const {
    const auto n = little_endian;
    const std::string local =
        text("PK\3\4", std::string(22, '\0'), n(1, 2), n(6, 2), "mFB", n(2, 2), "ZZ", packed);
    const std::string extra = zip64 ? text("UT", n(1, 2), "x", n(1, 2), n(24, 2), n(size, 8),
                                           n(packed.size(), 8), n(0, 8))
                                    : "";
    const auto narrow = [&](uint64_t value) { return n(zip64 ? 0xFFFFFFFF : value, 4); };
    const std::string entry = text("PK\1\2", n(0, 4), n(flags, 2), n(method, 2), n(0, 4), n(crc, 4),
                                   narrow(packed.size()), narrow(size), n(1, 2), n(extra.size(), 2),
                                   n(0, 2), n(0, 8), narrow(0), "m", extra);
    return text(local, entry, "PK\5\6", n(0, 4), n(entries, 2), n(entries, 2), n(entry.size(), 4),
                n(local.size(), 4), n(comment.size(), 2), comment);
  }

  std::string packed;
  uint64_t size;
  uint64_t crc;
  uint64_t method = 8;
  uint64_t flags = 0;
  uint64_t entries = 1;
  bool zip64 = false;
  std::string comment;
};

std::string first_member(const std::string& bytes) {
  const zip::Archive archive{InputFile(bytes_of(bytes))};
  return archive.members().empty() ? "" : archive.read_text(archive.members()[0]);
}

// Compresses to more than the reader takes at once.
std::string letters(size_t count) {
  std::mt19937 random(1);
  std::string bytes(count, '\0');
  for (char& byte : bytes) byte = static_cast<char>('a' + random() % 26);
  return bytes;
}

zip::NewMember member_of(const std::string& name, std::string_view content) {
  return {name, content.size(), [content] {
            return zip::NextPiece(
                [rest = bytes_of(content)]() mutable { return std::exchange(rest, {}); });
          }};
}

std::string written(const std::vector<zip::NewMember>& members) {
  const Scratch scratch;
  AtomicFile file(scratch / "a.zip");
  zip::write(file, members);
  file.commit();
  return read_file(scratch / "a.zip");
}

TEST(Zip, ReadsAnyPartOfAMemberInAnyOrder) {
  const std::string content = letters(600'000);
  for (const std::string& bytes :
       {OneMember(content).bytes(), written({member_of("m", content)})}) {
    const zip::Archive archive{InputFile(bytes_of(bytes))};
    const ReadBytes read = archive.reader(archive.members().at(0), 5);
    for (const size_t offset : {200'000, 0, 299'995, 100'000, 100'001}) {
      std::string part(300'000, '\0');
      read(offset, std::as_writable_bytes(std::span(part)));
      EXPECT_TRUE(part == content.substr(offset + 5, part.size())) << offset;
    }
    std::vector<std::byte> past_the_end(2);
    EXPECT_THAT(error_of([&] { read(599'994, past_the_end); }), says("'m'", "ends early"));
    EXPECT_EQ(archive.peek(archive.members()[0], 3), content.substr(0, 3));
  }
}

TEST(Zip, ReadsWideSizesAndSkipsAComment) {
  OneMember archive("content");
  archive.zip64 = true;
  archive.comment = "PK\5\6 starts the end record, but here it is only text";
  EXPECT_EQ(first_member(archive.bytes()), "content");
  EXPECT_EQ(first_member(OneMember("").bytes()), "");
}

TEST(Zip, SaysWhatIsWrongWithAMember) {
  const auto refusal = [](const auto& spoil) {
    OneMember archive(letters(1000));
    spoil(archive);
    return error_of([&] { first_member(archive.bytes()); });
  };
  EXPECT_THAT(refusal([](OneMember& a) { a.crc ^= 1; }), says("'m'", "CRC"));
  EXPECT_THAT(refusal([](OneMember& a) { ++a.size; }), says("'m'", "ends early"));
  EXPECT_THAT(refusal([](OneMember& a) { --a.size; }), says("'m'", "too long"));
  EXPECT_THAT(refusal([](OneMember& a) { a.packed.resize(100); }), says("'m'", "ends early"));
  EXPECT_THAT(refusal([](OneMember& a) { a.packed[0] = '\7'; }), says("'m'", "invalid block"));
  EXPECT_THAT(refusal([](OneMember& a) { a.size = 1 << 30; }), says("'m'", "claims to be"));
  EXPECT_THAT(refusal([](OneMember& a) { a.method = 12; }), says("'m'", "method 12", "Unpack"));
  EXPECT_THAT(refusal([](OneMember& a) { a.flags = 1; }), says("'m'", "encrypted"));
  EXPECT_THAT(refusal([](OneMember& a) { a.entries = 2; }), says("1 entries, not 2"));
}

TEST(Zip, DamageGivesAnErrorOrTheRightContent) {
  OneMember archive("some content, some content");
  archive.zip64 = true;
  const std::string whole = archive.bytes();
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_THAT(error_of([&] { first_member(whole.substr(0, at)); }), says("cut off"));
    std::string damaged = whole;
    damaged[at] = static_cast<char>(~damaged[at]);
    error_of([&] { EXPECT_EQ(first_member(damaged), "some content, some content") << at; });
  }
}

TEST(Zip, WritesMoreMembersThanSixteenBitsCount) {
  std::vector<zip::NewMember> members;
  for (int i = 0; i < 70'000; ++i) members.push_back(member_of(text(i), "x"));
  const std::string bytes = written(members);
  EXPECT_NE(bytes.rfind("PK\6\6"), std::string::npos);
  const zip::Archive archive{InputFile(bytes_of(bytes))};
  ASSERT_EQ(archive.members().size(), 70'000);
  EXPECT_EQ(archive.members().back().name, "69999");
  EXPECT_EQ(archive.read_text(archive.members().back()), "x");
}

TEST(Zip, RefusesNamesThatOtherReadersWould) {
  for (const std::string& name :
       {std::string("a\0b", 3), std::string("\xff"), std::string(70'000, 'x'), std::string("m")}) {
    EXPECT_THAT(error_of([&] { written({member_of("m", ""), member_of(name, "")}); }),
                says("cannot hold the name"));
  }
}

}  // namespace
}  // namespace revenant::test
