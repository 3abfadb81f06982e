// Abseil has this too, but in a compiled library that every program would then have to carry.
#include "revenant/base/crc32c.h"

#include <array>
#include <cstring>

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace revenant {
namespace {

// A CRC's state is a polynomial over GF(2) whose constant term is the highest bit.
constexpr uint32_t kOne = 0x80000000;
constexpr uint32_t kPolynomial = 0x82F63B78;

constexpr uint32_t times_x(uint32_t a) { return a >> 1 ^ (a & 1 ? kPolynomial : 0); }

constexpr uint32_t multiply(uint32_t a, uint32_t b) {
  uint32_t product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= a & kOne ? b : 0;
  return product;
}

// Maps a state to what it becomes after a fixed number of zero bytes.
class ZeroRun {
 public:
  constexpr explicit ZeroRun(size_t bytes) {
    uint32_t factor = kOne;
    for (size_t bit = 0; bit < 8 * bytes; ++bit) factor = times_x(factor);
    for (uint32_t place = 0; place < 4; ++place) {
      for (uint32_t byte = 0; byte < 256; ++byte) {
        table_[place][byte] = multiply(byte << 8 * place, factor);
      }
    }
  }

  uint32_t operator()(uint32_t state) const {
    return table_[0][state & 255] ^ table_[1][state >> 8 & 255] ^ table_[2][state >> 16 & 255] ^
           table_[3][state >> 24];
  }

 private:
  std::array<std::array<uint32_t, 256>, 4> table_{};
};

std::array<ZeroRun, 2> make_skips() { return {ZeroRun(4), ZeroRun(8)}; }

template <typename Word>
Word word_at(std::string_view bytes, size_t offset) {
  Word word = 0;
  std::memcpy(&word, bytes.data() + offset, sizeof(word));
  return word;
}

#ifdef __x86_64__
// The instruction takes three cycles, and one can start in each. So three stripes are summed at
// once, and then joined.
[[gnu::target("sse4.2")]] uint32_t sse4_crc32c(std::string_view bytes, uint32_t before) {
  constexpr size_t kStripe = 4096;
  static constexpr ZeroRun kSkipStripe(kStripe);
  uint64_t state = ~before;
  for (; bytes.size() >= 3 * kStripe; bytes.remove_prefix(3 * kStripe)) {
    uint64_t second = 0;
    uint64_t third = 0;
    for (size_t at = 0; at < kStripe; at += 8) {
      state = _mm_crc32_u64(state, word_at<uint64_t>(bytes, at));
      second = _mm_crc32_u64(second, word_at<uint64_t>(bytes, at + kStripe));
      third = _mm_crc32_u64(third, word_at<uint64_t>(bytes, at + 2 * kStripe));
    }
    state = kSkipStripe(kSkipStripe(state) ^ second) ^ third;
  }
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    state = _mm_crc32_u64(state, word_at<uint64_t>(bytes, 0));
  }
  return portable_crc32c(bytes, ~static_cast<uint32_t>(state));
}
#endif

}  // namespace

uint32_t portable_crc32c(std::string_view bytes, uint32_t before) {
  uint32_t state = ~before;
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    // Made on first use, as most machines never need them.
    static const auto skips = make_skips();
    state = skips[1](state ^ word_at<uint32_t>(bytes, 0)) ^ skips[0](word_at<uint32_t>(bytes, 4));
  }
  for (const char byte : bytes) {
    state ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) state = times_x(state);
  }
  return ~state;
}

uint32_t crc32c(std::string_view bytes, uint32_t before) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return sse4_crc32c(bytes, before);
#endif
  return portable_crc32c(bytes, before);
}

}  // namespace revenant
