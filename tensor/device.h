#pragma once

#include <compare>
#include <cstdint>
#include <string>
#include <string_view>

namespace revenant {

// kMeta is fake storage that stands for no device. kCustom is for a backend of your own.
enum class DeviceType : uint8_t { kCpu, kCuda, kMeta, kCustom };

// Where a tensor lives, or, for a fake tensor, where it would live.
struct Device {
  DeviceType type = DeviceType::kCpu;
  int index = 0;

  friend auto operator<=>(const Device&, const Device&) = default;
};

inline constexpr Device kCpu{DeviceType::kCpu, 0};
inline constexpr Device kCuda{DeviceType::kCuda, 0};
inline constexpr Device kMeta{DeviceType::kMeta, 0};

// "cpu", "cuda:0", "meta" or "custom:0".
std::string to_string(Device device);

// The inverse of to_string; "cuda" means "cuda:0". Throws for any other name.
Device parse_device(std::string_view name);

}  // namespace revenant
