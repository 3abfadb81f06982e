// What the fuzzers call. Any input may be refused with an Error; all else that escapes is a
// finding.
#pragma once

#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace revenant::fuzz {

struct Target {
  std::string_view name;
  // Throws Error for a bad input, and std::logic_error if a property that must hold does not.
  void (*run)(std::string_view input);
  // Good inputs to start from.
  std::vector<std::string> (*seeds)();
  // Changes an input in a way that keeps its syntax, which changing its bytes seldom does.
  std::string (*mutate)(std::string_view input, std::mt19937& random);
};

const std::vector<Target>& targets();

}  // namespace revenant::fuzz
