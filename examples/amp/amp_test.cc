#include "examples/amp/amp.h"

#include <gtest/gtest.h>

namespace amp {
namespace {

TEST(Amp, BlocksOfRandomSizesEqualOneRunOverTheWholeSignal) {
  Network network(20);
  Processor processor(network, 128);
  const rv::Tensor dry = rv::randn({20000});
  std::vector<float> wet = dry.to_vector<float>();
  std::span<float> rest = wet;
  std::vector<size_t> sizes = {0, 1, 128, 127, 0, 2};
  for (const int64_t size : rv::randint(0, 129, {1000}).to_vector<int64_t>())
    sizes.push_back(static_cast<size_t>(size));
  for (const size_t size : sizes) {
    const std::span<float> block = rest.first(std::min(size, rest.size()));
    processor.process(block);
    rest = rest.subspan(block.size());
  }
  ASSERT_TRUE(rest.empty());
  EXPECT_LT(max_abs_difference(rv::tensor(wet), network.forward(dry)), 1e-5);
}

}  // namespace
}  // namespace amp
