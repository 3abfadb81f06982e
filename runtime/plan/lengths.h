// The lengths that a symbolic plan serves, and how large a size gets over them.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "revenant/tensor/symbolic/guards.h"

namespace revenant::plan {

// Most sizes are largest at the longest length, which is their symbol's example. Some are not, such
// as the padding up to a multiple.
class Lengths {
 public:
  // The lengths are those in the symbol's range that meet `guards`.
  explicit Lengths(std::span<const symbolic::Guard> guards)
      : guards_(guards.begin(), guards.end()) {}

  struct Peak {
    int64_t value = 0;
    // The longest length that gives it. Nothing if that is the example.
    std::optional<symbolic::Bindings> where = std::nullopt;
  };
  Peak peak(const Dim& size);

 private:
  Peak search(const Dim& size, int64_t at_example);

  std::vector<symbolic::Guard> guards_;
  std::optional<std::vector<bool>> is_served_;  // By length.
  std::map<std::string, Peak> searched_;
};

}  // namespace revenant::plan
