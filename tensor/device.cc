#include "revenant/tensor/device.h"

#include <array>
#include <charconv>

#include "revenant/base/text.h"

namespace revenant {
namespace {

constexpr std::array<std::string_view, 4> kTypeNames = {"cpu", "cuda", "meta", "custom"};

bool has_index(DeviceType type) { return type == DeviceType::kCuda || type == DeviceType::kCustom; }

}  // namespace

std::string to_string(Device device) {
  const std::string_view name = kTypeNames[static_cast<size_t>(device.type)];
  return has_index(device.type) ? text(name, ':', device.index) : text(name);
}

Device parse_device(std::string_view name) {
  for (size_t i = 0; i < kTypeNames.size(); ++i) {
    Device device{static_cast<DeviceType>(i), 0};
    if (name == kTypeNames[i]) return device;
    if (!has_index(device.type) || !name.starts_with(text(kTypeNames[i], ':'))) continue;
    const std::string_view digits = name.substr(kTypeNames[i].size() + 1);
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), device.index);
    if (error == std::errc() && end == digits.end() && device.index >= 0) return device;
  }
  refuse("expected a device such as 'cpu', 'cuda' or 'cuda:1', but got ", quote(name));
}

}  // namespace revenant
