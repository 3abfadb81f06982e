#include <algorithm>
#include <cctype>
#include <vector>

#include "revenant/tests/fuzz/mutations.h"

namespace revenant::fuzz {

int64_t awkward_integer(std::mt19937& random) {
  if (random() % 4 != 0) return static_cast<int64_t>(random() % 12) - 3;
  constexpr int kPowers[] = {4, 6, 8, 16, 20, 24, 31, 32, 40, 59, 62, 63};
  const uint64_t near = (uint64_t{1} << any_of(kPowers, random)) + random() % 3 - 1;
  return static_cast<int64_t>(random() % 3 == 0 ? 0 - near : near);
}

std::string mutate_text(std::string_view input, std::mt19937& random) {
  const auto is_letter = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  std::vector<std::string_view> numbers;
  std::vector<std::string_view> words;
  for (const auto* at = input.begin();
       (at = std::find_if(at, input.end(), is_letter)) != input.end();) {
    const std::string_view token(at, std::find_if_not(at, input.end(), is_letter));
    (std::isdigit(token[0]) != 0 || token[0] == '-' ? numbers : words).push_back(token);
    at = token.end();
  }
  const bool is_number = words.empty() || random() % 3 != 0;
  const std::vector<std::string_view>& tokens = is_number ? numbers : words;
  if (tokens.empty()) return std::string(input);
  const std::string_view old = any_of(tokens, random);
  return std::string(input).replace(old.data() - input.data(), old.size(),
                                    is_number && random() % 4 != 0
                                        ? std::to_string(awkward_integer(random))
                                        : std::string(any_of(tokens, random)));
}

std::string mutate_nam(std::string_view input, std::mt19937& random) {
  const size_t weights = input.rfind("\"weights\"");
  if (weights == std::string_view::npos || random() % 8 == 0) return mutate_text(input, random);
  return mutate_text(input.substr(0, weights), random).append(input.substr(weights));
}

}  // namespace revenant::fuzz
