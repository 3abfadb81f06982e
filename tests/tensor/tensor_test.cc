#include <array>
#include <cstdlib>

#include "revenant/tensor/backend.h"
#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

TEST(Storage, IdentityIsNeitherReusedNorTheAddress) {
  std::array<float, 4> memory{};
  const uint64_t gone = from_blob(memory.data(), {4}).storage().id();
  const Tensor a = from_blob(memory.data(), {4});
  EXPECT_NE(a.storage().id(), gone);
  EXPECT_FALSE(a.is_alias_of(from_blob(memory.data(), {4})));
  a.fill_(3);
  EXPECT_EQ(memory[2], 3);
}

TEST(Storage, OwnerIsReleasedWithTheLastView) {
  auto memory = std::make_shared<std::array<float, 4>>();
  Tensor view = slice(Tensor(Storage::wrap(memory->data(), 16, kCpu, memory), kFloat32, {4}), 0, 2);
  EXPECT_EQ(memory.use_count(), 2);
  view = {};
  EXPECT_EQ(memory.use_count(), 1);
}

struct CountingBackend : Backend {
  void* allocate(size_t nbytes, Device /*device*/) override {
    ++live;
    return ::operator new(nbytes, std::align_val_t{64});
  }
  void deallocate(void* data, size_t /*nbytes*/, Device /*device*/) noexcept override {
    --live;
    ::operator delete(data, std::align_val_t{64});
  }
  int live = 0;
};

TEST(Backend, OneOfYourOwnStoresAndComputes) {
  const Device custom{DeviceType::kCustom, 0};
  const auto backend = std::make_shared<CountingBackend>();
  register_backend(custom.type, backend);
  {
    const Tensor x = tensor({1.0F, 2.0F}).to(custom) * 2;
    EXPECT_EQ(x.device(), custom);
    EXPECT_EQ(backend->live, 1);
    EXPECT_TRUE(close(x.to(kCpu), tensor({2.0F, 4.0F})));
    EXPECT_TRUE(refuses([&] { return x + ones({2}); }, {"custom:0", "cpu"}));
  }
  EXPECT_EQ(backend->live, 0);
  EXPECT_TRUE(refuses([] { zeros({1}, kFloat32, kCuda); }, {"cuda:0", "no backend"}));
}

TEST(Tensor, OverlapNeedsOneStorageAndMeetingBytes) {
  const Tensor flat = zeros({10});
  const Tensors parts = split(flat, {4, 6});
  EXPECT_TRUE(parts[0].is_alias_of(parts[1]));
  EXPECT_FALSE(parts[0].overlaps(parts[1]));
  EXPECT_TRUE(parts[1].overlaps(slice(flat, 0, 3, 5)));
  EXPECT_FALSE(flat.overlaps(flat.clone()));
  EXPECT_FALSE(flat.overlaps(slice(flat, 0, 3, 3)));
  EXPECT_TRUE(parts[0].is_same(slice(flat, 0, 0, 4)));
}

TEST(Tensor, ViewsOutsideTheStorageAreRefused) {
  const Storage storage = Storage::allocate(16);
  EXPECT_TRUE(refuses([&] { Tensor(storage, kFloat32, {5}); }, {"20", "16"}));
  EXPECT_TRUE(refuses([&] { Tensor(storage, kFloat32, {2}, {-1}); }, {"-4"}));
  EXPECT_TRUE(refuses([] { zeros({int64_t{1} << 40, int64_t{1} << 40}); }, {"overflows"}));
  EXPECT_TRUE(refuses([] { zeros({-1}); }, {"negative"}));
  EXPECT_TRUE(refuses([] { Tensor().dtype(); }, {"undefined"}));
}

TEST(Tensor, WritesShowThroughViewsEvenWhenTheyOverlap) {
  const Tensor x = arange(5);
  slice(x, 0, 1).copy_(slice(x, 0, 0, -1));
  EXPECT_TRUE(close(x, tensor<int64_t>({0, 0, 1, 2, 3})));
  EXPECT_TRUE(refuses([&] { expand(x, {2, 5}).zero_(); }, {"share memory"}));
  EXPECT_TRUE(refuses([&] { x.add_(0.5); }, {"float32", "int64"}));
}

TEST(Tensor, PrintsReadably) {
  EXPECT_EQ(to_string(tensor({1.0F, -2.5F, 3.0F, 4.0F}, {2, 2})),
            "[[   1, -2.5],\n [   3,    4]] float32[2, 2]");
  EXPECT_EQ(to_string(arange(2000)), "[   0,    1,    2, ..., 1997, 1998, 1999] int64[2000]");
  EXPECT_EQ(to_string(empty({2}, kBool, kMeta)), "fake bool[2] on meta");
}

TEST(Tensor, SmallDtypesAreStoredCastAndComputedOn) {
  for (const DType dtype : {kFloat16, kBFloat16, kInt16, kInt8}) {
    const Tensor x = tensor({-3.0F, 100.0F}).to(dtype);
    EXPECT_TRUE(close(cat({x, x}).to(kFloat32), tensor({-3.0F, 100.0F, -3.0F, 100.0F}), 0));
    EXPECT_TRUE(close(x - abs(x), tensor({-6.0F, 0.0F}).to(dtype), 0));
  }
}

TEST(Generator, IsSeededAndHasTheRightMoments) {
  const Tensor normal = Generator(7).normal({20000});
  EXPECT_TRUE(close(normal, Generator(7).normal({20000}), 0));
  EXPECT_FALSE(close(normal, Generator(8).normal({20000})));
  EXPECT_NEAR(mean(normal).item<double>(), 0, 0.03);
  EXPECT_NEAR(mean(normal * normal).item<double>(), 1, 0.04);
  const Tensor dice = Generator().integers({500}, 1, 7);
  EXPECT_EQ(amin(dice).item<int>(), 1);
  EXPECT_EQ(amax(dice).item<int>(), 6);
}

}  // namespace
}  // namespace revenant::test
