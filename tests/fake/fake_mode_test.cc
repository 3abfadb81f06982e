#include "revenant/fake/fake_mode.h"

#include <thread>

#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

TEST(FakeMode, IsScopedAndPerThread) {
  {
    const FakeMode fake;
    EXPECT_TRUE(zeros({2}).is_fake());
    EXPECT_TRUE(randn({2}).is_fake());
    std::thread([] { EXPECT_FALSE(zeros({2}).is_fake()); }).join();
  }
  EXPECT_FALSE(zeros({2}).is_fake());
}

TEST(FakeMode, KeepsTheDeviceThatATensorStandsFor) {
  const FakeMode fake;
  const Tensor x = ones({64, 16}, kFloat32, kCuda) * 2;
  EXPECT_EQ(x.device(), kCuda);
  EXPECT_EQ(x.to(kCpu).device(), kCpu);
  EXPECT_TRUE(refuses([&] { return x + ones({16}); }, {"cuda:0", "cpu"}));
}

TEST(FakeMode, EveryWayToReadThrowsWithTheWayOut) {
  const FakeMode fake;
  const Tensor x = ones({1}, kFloat32, kCuda);
  EXPECT_TRUE(refuses([&] { x.data_ptr(); },
                      {"data_ptr", "float32[1] on cuda:0", "overlaps()", "fake_mode_test.cc:"}));
  EXPECT_TRUE(refuses([&] { x.data_ptr<float>(); }, {"data_ptr"}));
  EXPECT_TRUE(refuses([&] { x.item<float>(); }, {"item", "cond()", "fake_mode_test.cc:"}));
  EXPECT_TRUE(refuses([&] { x.to_vector<float>(); }, {"to_vector"}));
  EXPECT_TRUE(refuses([&] { x.storage().data(); }, {"fake", "id()"}));
}

TEST(FakeMode, LiteralsKeepTheirValuesAndRealTensorsStayIntact) {
  const Tensor real = ones({2});
  const FakeMode fake;
  EXPECT_EQ(select(tensor({4, 5}), 0, 1).item<int>(), 5);
  EXPECT_TRUE((real + 1).is_fake());
  EXPECT_TRUE(refuses([&] { real.add_(1); }, {"is real"}));
  EXPECT_EQ(real.to_vector<float>()[0], 1);
}

TEST(FakeMode, ConvertingKeepsAliasing) {
  const Tensor flat = zeros({10});
  const Tensor apart = zeros({10});
  FakeMode fake;
  const Tensor a = fake.to_fake(slice(flat, 0, 0, 5));
  const Tensor b = fake.to_fake(slice(flat, 0, 5));
  EXPECT_TRUE(a.is_fake() && a.is_alias_of(b) && !a.overlaps(b));
  EXPECT_TRUE(fake.to_fake(flat).overlaps(b));
  EXPECT_FALSE(fake.to_fake(apart).is_alias_of(a));
}

TEST(FakeMode, CountsLiveAndPeakBytesPerDevice) {
  const FakeMode fake;
  const Tensor kept = transpose(zeros({10, 10}, kFloat32, kCuda), 0, 1);
  {
    const Tensor gone = kept.to(kFloat64);
  }
  EXPECT_EQ(fake.live_bytes(kCuda), 400);
  EXPECT_EQ(fake.peak_bytes(kCuda), 1200);
  EXPECT_EQ(fake.peak_bytes(kCpu), 0);
}

TEST(MetaDevice, IsFakeWithoutAMode) {
  const Tensor x = matmul(randn({2, 3}, kFloat32, kMeta), ones({3}).to(kMeta));
  EXPECT_TRUE(x.is_fake());
  EXPECT_EQ(x.device(), kMeta);
  EXPECT_EQ(x.sizes(), Shape{2});
}

}  // namespace
}  // namespace revenant::test
