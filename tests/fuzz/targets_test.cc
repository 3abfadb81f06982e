// A fuzzer whose seeds are all refused would run clean and find nothing.
#include "revenant/tests/fuzz/targets.h"

#include <gtest/gtest.h>

#include "revenant/base/error.h"

namespace revenant::fuzz {
namespace {

bool accepts(const Target& target, const std::string& input) {
  try {
    target.run(input);
  } catch (const Error&) {
    return false;
  }
  return true;
}

TEST(FuzzTargets, AcceptMostSeedsAndRefuseSomeOfTheirMutations) {
  std::mt19937 random(1);
  for (const Target& target : targets()) {
    const std::vector<std::string> seeds = target.seeds();
    size_t accepted = 0;
    for (const std::string& seed : seeds) accepted += accepts(target, seed) ? 1 : 0;
    EXPECT_GT(2 * accepted, seeds.size()) << target.name;

    constexpr size_t kMutations = 300;
    accepted = 0;
    for (size_t i = 0; i < kMutations; ++i)
      accepted += accepts(target, target.mutate(seeds[i % seeds.size()], random)) ? 1 : 0;
    EXPECT_GT(accepted, 0U) << target.name;
    EXPECT_LT(accepted, kMutations) << target.name;
  }
}

}  // namespace
}  // namespace revenant::fuzz
