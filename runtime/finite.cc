#include "revenant/runtime/finite.h"

#include <cstring>
#include <limits>
#include <vector>

namespace revenant::runtime {
namespace {

// NaN and infinity are the floats whose exponent has every bit set.
template <typename Bits>
bool has_full_exponent(const std::byte* data, size_t count, int exponent_bits,
                       MinusInfinity minus_infinity) {
  const int fraction_bits = std::numeric_limits<Bits>::digits - 1 - exponent_bits;
  const auto exponent = static_cast<Bits>(((uint64_t{1} << exponent_bits) - 1) << fraction_bits);
  const auto lowest = static_cast<Bits>(~uint64_t{0} << fraction_bits);
  const Bits excused = minus_infinity == MinusInfinity::kPasses ? lowest : Bits{0};
  for (size_t i = 0; i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, data + i * sizeof(Bits), sizeof(Bits));
    if ((bits & exponent) == exponent && bits != excused) return true;
  }
  return false;
}

}  // namespace

bool all_finite(const std::byte* data, size_t count, DType dtype, MinusInfinity minus_infinity) {
  if (!is_floating_point(dtype)) return true;
  const internal::DTypeInfo& info = internal::info_of(dtype);
  const int bits = info.exponent_bits;
  if (info.size == 8) return !has_full_exponent<uint64_t>(data, count, bits, minus_infinity);
  if (info.size == 4) return !has_full_exponent<uint32_t>(data, count, bits, minus_infinity);
  return !has_full_exponent<uint16_t>(data, count, bits, minus_infinity);
}

bool all_finite_on(Backend& backend, Device device, const void* data, size_t count, DType dtype,
                   MinusInfinity minus_infinity) {
  if (device == kCpu || count == 0)
    return all_finite(static_cast<const std::byte*>(data), count, dtype, minus_infinity);
  std::vector<std::byte> copy(count * element_size(dtype));
  backend.download(copy.data(), data, copy.size(), device);
  return all_finite(copy.data(), count, dtype, minus_infinity);
}

}  // namespace revenant::runtime
