#include "revenant/base/crc32c.h"

#include <gtest/gtest.h>

#include <random>
#include <string>

namespace revenant {
namespace {

uint32_t bit_by_bit(std::string_view bytes) {
  uint32_t state = 0xFFFFFFFF;
  for (const char byte : bytes) {
    state ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = state >> 1 ^ (state % 2 == 1 ? 0x82F63B78 : 0);
  }
  return ~state;
}

TEST(Crc32c, GivesThePublishedCheckValue) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283);
  EXPECT_EQ(portable_crc32c("123456789"), 0xE3069283);
}

TEST(Crc32c, MatchesItsDefinitionAtAnyLengthAlignmentAndSplit) {
  std::mt19937 random(1);
  std::string noise(100'000, '\0');
  for (char& byte : noise) byte = static_cast<char>(random());
  for (const size_t length : {0, 1, 7, 8, 9, 12'287, 12'288, 12'289, 24'583, 99'000}) {
    const std::string_view bytes = std::string_view(noise).substr(random() % 16, length);
    const size_t split = random() % (length + 1);
    for (const auto checksum : {crc32c, portable_crc32c}) {
      EXPECT_EQ(checksum(bytes, 0), bit_by_bit(bytes)) << length;
      EXPECT_EQ(checksum(bytes.substr(split), checksum(bytes.substr(0, split), 0)),
                bit_by_bit(bytes))
          << length << " split at " << split;
    }
  }
}

}  // namespace
}  // namespace revenant
