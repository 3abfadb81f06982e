#include "revenant/tensor/dtype.h"

#include <limits>

#include "revenant/base/text.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tensor/registry.h"
#include "revenant/tests/support/checks.h"
#include "revenant/tests/support/enums.h"

namespace revenant::test {
namespace {

using internal::info_of;

static_assert(element_size(kFloat16) == 2 && is_floating_point(kFloat16));
static_assert(element_size(kBFloat16) == 2 && is_floating_point(kBFloat16));

template <typename T>
void expect_describes() {
  const internal::DTypeInfo& info = info_of(dtype_of<T>());
  SCOPED_TRACE(info.name);
  EXPECT_EQ(element_size(info.dtype), sizeof(T));
  EXPECT_EQ(is_floating_point(info.dtype), std::is_floating_point_v<T>);
  EXPECT_EQ(info.is_signed, std::is_signed_v<T>);
  EXPECT_EQ((1 << info.exponent_bits) / 2, std::numeric_limits<T>::max_exponent);
}

TEST(DTypes, TheTableAgreesWithTheCppTypes) {
  for (const DType dtype : all_values<DType>()) EXPECT_EQ(info_of(dtype).dtype, dtype);
  expect_describes<float>();
  expect_describes<double>();
  expect_describes<int64_t>();
  expect_describes<int32_t>();
  expect_describes<int16_t>();
  expect_describes<int8_t>();
  expect_describes<uint8_t>();
  expect_describes<bool>();
}

TEST(DTypes, TwoOfOneSizePromoteToAWiderOne) {
  EXPECT_EQ(promote(kFloat16, kBFloat16), kFloat32);
  EXPECT_EQ(promote(kBFloat16, kFloat16), kFloat32);
  EXPECT_EQ(promote(kUInt8, kInt8), kInt16);
  EXPECT_EQ(promote(kInt8, kUInt8), kInt16);
}

TEST(DTypes, EachCanBeComputedOn) {
  for (const DType dtype : all_values<DType>()) {
    const Tensor x = ones({2}, dtype);
    EXPECT_TRUE(close(x * x, x, 0)) << to_string(dtype);
  }
}

TEST(DTypes, ARefusalListsThoseThatWouldDo) {
  const Tensor x = ones({2}, kUInt8);
  EXPECT_TRUE(refuses([&] { call(ops::Unary{ops::Unary::Kind::kExp}, {x}); },
                      {"expected float32, float64, float16 or bfloat16, but got uint8[2]"}));
  EXPECT_TRUE(refuses([&] { call(ops::Gather{}, {x, x}); }, {"expected int64 or int32, but got"}));
  EXPECT_TRUE(refuses(
      [&] { call(ops::MatMul{}, {x, x}); },
      {"expected float32, float64, int64, int32, float16, bfloat16, int16 or int8, but got"}));
}

}  // namespace
}  // namespace revenant::test
