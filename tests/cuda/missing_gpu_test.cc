#include "revenant/tests/cuda/on_device.h"

namespace revenant::cuda {
namespace {

using ::testing::ContainsRegex;

TEST(MissingGpu, SaysWhatIsMissingAndLeavesTheCpuUsable) {
  if (device_count() > 0) GTEST_SKIP() << "this machine has a GPU";
  const auto says_why = ContainsRegex("no GPU can be used: .+|built without CUDA .+");
  EXPECT_THAT(error_of([] { enable(); }), says_why);
  EXPECT_THAT(error_of([] { synchronize(); }), says_why);
  EXPECT_THAT(error_of([] { zeros({2}, kFloat32, kCuda); }), ContainsRegex("cuda::enable"));
  EXPECT_EQ(sum(ones({3})).item<float>(), 3);
}

}  // namespace
}  // namespace revenant::cuda
