// Conversions between all dtypes. Each rounds once, to the nearest value, with ties to even.
#include <bit>
#include <cmath>

#include "revenant/cpu/elementwise/block.h"

namespace revenant::cpu {
namespace {

// A 16-bit float. Highway's own types convert through float32, which would round twice.
template <int kFractionBits>
struct ShortFloat {
  static constexpr int kBias = (1 << (14 - kFractionBits)) - 1;
  static constexpr uint64_t kInfinity = uint64_t{2 * kBias + 1} << kFractionBits;
  static constexpr int kDroppedBits = 52 - kFractionBits;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  // The smallest positive value.
  static constexpr double kTiniest =
      std::bit_cast<double>(uint64_t{1024 - kBias - kFractionBits} << 52);

  static ShortFloat nearest(double value) {
    const uint64_t sign = std::signbit(value) ? 0x8000 : 0;
    return {static_cast<uint16_t>(sign | nearest_magnitude(std::abs(value)))};
  }

  static uint64_t nearest_magnitude(double value) {
    if (std::isnan(value)) return kInfinity | 1 << (kFractionBits - 1);
    if (value < kTiniest * (1 << kFractionBits)) {
      return static_cast<uint64_t>(std::nearbyint(value / kTiniest));
    }
    const uint64_t wide = std::bit_cast<uint64_t>(value) - kRebias;
    const uint64_t half = (uint64_t{1} << (kDroppedBits - 1)) - 1 + (wide >> kDroppedBits & 1);
    return std::min((wide + half) >> kDroppedBits, kInfinity);
  }

  double value() const {
    const uint64_t magnitude = bits & 0x7FFF;
    double result = std::bit_cast<double>((magnitude << kDroppedBits) + kRebias);
    if (magnitude >> kFractionBits == 0) result = static_cast<double>(magnitude) * kTiniest;
    if (magnitude >= kInfinity) result = magnitude == kInfinity ? INFINITY : NAN;
    return bits == magnitude ? result : -result;
  }

  uint16_t bits;
};

// A double that rounds to a short float as `value` does: the bits that it cannot hold leave a mark.
double sticky_double(int64_t value) {
  constexpr int64_t kExact = int64_t{1} << 53;
  constexpr int64_t kLowBits = 0x7FF;
  if (value > -kExact && value < kExact) return static_cast<double>(value);
  return static_cast<double>((value & ~kLowBits) | ((value & kLowBits) != 0 ? kLowBits + 1 : 0));
}

template <typename To, typename From>
To cast_element(From value) {
  if constexpr (std::is_class_v<From>) {
    return cast_element<To>(value.value());
  } else if constexpr (!std::is_class_v<To>) {
    return convert_element<To>(value);
  } else if constexpr (std::is_same_v<From, int64_t>) {
    return To::nearest(sticky_double(value));
  } else {
    return To::nearest(static_cast<double>(value));
  }
}

template <typename To, typename From>
void cast_block(void* out, const void* a, const void* b, int64_t rows, int64_t columns,
                const BlockLayout& layout) {
  for_each_in_block<To, From>(out, a, b, rows, columns, layout,
                              [](From value) { return cast_element<To>(value); });
}

template <typename Choose>
BlockFunction for_any_type(DType dtype, const Choose& choose) {
  if (dtype == kFloat16) return choose(ShortFloat<10>{});
  if (dtype == kBFloat16) return choose(ShortFloat<7>{});
  if (dtype == kInt16) return choose(int16_t{});
  if (dtype == kInt8) return choose(int8_t{});
  return for_arithmetic_type(dtype, choose);
}

}  // namespace

BlockFunction plain_cast(DType from, DType to) {
  return for_any_type(from, [to]<typename From>(From) {
    return for_any_type(to, []<typename To>(To) -> BlockFunction { return cast_block<To, From>; });
  });
}

}  // namespace revenant::cpu
