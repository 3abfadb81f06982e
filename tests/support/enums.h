// An enum's enumerators, as the compiler knows them, to check tables against and to loop over.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace revenant::test {

// The enumerator that has this value, such as "kRelu", or "" if none has.
template <auto kValue>
consteval std::string_view identifier_of() {
  // GCC and Clang write "kValue = ops::UnaryKind::kRelu", or "kValue = (ops::UnaryKind)99".
  std::string_view spelled = __PRETTY_FUNCTION__;
  spelled.remove_prefix(spelled.find("kValue = "));
  spelled = spelled.substr(0, spelled.find_first_of(";]"));
  spelled.remove_prefix(spelled.find_last_of(":) ") + 1);
  return spelled.starts_with('k') ? spelled : "";
}

template <typename Enum>
struct Enumerator {
  Enum value;
  std::string_view identifier;
};

// Found by trying every number that a byte can hold.
template <typename Enum>
std::vector<Enumerator<Enum>> enumerators() {
  static_assert(sizeof(Enum) == 1);
  static constexpr auto kCandidates = []<size_t... kNumbers>(std::index_sequence<kNumbers...>) {
    return std::array<Enumerator<Enum>, sizeof...(kNumbers)>{
        {{Enum{kNumbers}, identifier_of<Enum{kNumbers}>()}...}};
  }(std::make_index_sequence<UINT8_MAX + 1>());
  std::vector<Enumerator<Enum>> found;
  for (const Enumerator<Enum>& candidate : kCandidates) {
    if (!candidate.identifier.empty()) found.push_back(candidate);
  }
  return found;
}

template <typename Enum>
std::vector<Enum> all_values() {
  std::vector<Enum> values;
  for (const Enumerator<Enum>& each : enumerators<Enum>()) values.push_back(each.value);
  return values;
}

}  // namespace revenant::test
