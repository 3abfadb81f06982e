#include "revenant/dlpack/dlpack.h"

#include <dlpack/dlpack.h>

#include <array>

#include "revenant/tests/support/checks.h"

namespace revenant::test {
namespace {

TEST(DLPack, EveryDtypeAndLayoutGoesOutAndBackWithNoCopy) {
  for (const DType dtype :
       {kFloat32, kFloat64, kInt64, kInt32, kBool, kFloat16, kBFloat16, kInt16, kInt8, kUInt8}) {
    const Tensor x = transpose(slice(reshape(arange(12), {3, 4}).to(dtype), 1, 1), 0, 1);
    const Tensor back = from_dlpack(to_dlpack(x));
    EXPECT_EQ(back.data_ptr(), x.data_ptr());
    EXPECT_TRUE(close(back, x, 0));
  }
}

TEST(DLPack, AnExportDescribesAndOutlivesItsTensor) {
  DLManagedTensorVersioned* managed = to_dlpack(slice(arange(6).to(kInt32), 0, 1, kEnd, 2));
  const DLTensor& view = managed->dl_tensor;
  EXPECT_EQ(view.dtype.code, kDLInt);
  EXPECT_EQ(view.dtype.bits, 32);
  EXPECT_EQ(view.shape[0], 3);
  EXPECT_EQ(static_cast<const int32_t*>(view.data)[view.strides[0]], 3);
  managed->deleter(managed);
  EXPECT_TRUE(refuses([] { to_dlpack(empty({1}, kFloat32, kMeta)); }, {"fake"}));
}

TEST(DLPack, AnImportIsReleasedOnceEvenWhenRefused) {
  std::array<float, 3> memory = {1, 2, 3};
  int64_t size = 3;
  int64_t stride = -1;
  int releases = 0;
  DLManagedTensor managed{{memory.data(), {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &size, &stride, 8},
                          &releases,
                          [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};
  Tensor view = slice(from_dlpack(&managed), 0, 1);
  EXPECT_TRUE(close(view, tensor({2.0F, 1.0F})));
  EXPECT_EQ(releases, 0);
  view = {};
  EXPECT_EQ(releases, 1);
  managed.dl_tensor.dtype = {kDLComplex, 64, 1};
  EXPECT_TRUE(refuses([&] { from_dlpack(&managed); }, {"float32", "64 bits"}));
  EXPECT_EQ(releases, 2);
}

TEST(DLPack, ReadOnlyMemoryGoesOutReadOnly) {
  const auto flags_of = [](const Tensor& tensor) {
    DLManagedTensorVersioned* managed = to_dlpack(tensor);
    const uint64_t flags = managed->flags;
    managed->deleter(managed);
    return flags;
  };
  DLManagedTensorVersioned* given = to_dlpack(zeros({2, 3}));
  given->flags = DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED;
  const Tensor x = from_dlpack(given);
  for (const Tensor& view : {x, transpose(slice(x, 1, 1), 0, 1), from_dlpack(to_dlpack(x))}) {
    EXPECT_EQ(flags_of(view), DLPACK_FLAG_BITMASK_READ_ONLY);
  }
  EXPECT_EQ(flags_of(x.clone()), 0);
  EXPECT_EQ(flags_of(from_dlpack(to_dlpack(zeros({2})))), 0);
}

}  // namespace
}  // namespace revenant::test
