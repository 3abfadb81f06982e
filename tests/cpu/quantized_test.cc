#include <algorithm>
#include <cmath>

#include "tests/cpu/harness.h"

namespace revenant::cpu {
namespace {

class Quantized : public KernelTest {
 protected:
  // Mostly the extremes, at which instructions that saturate would fail.
  Array bytes(DType dtype, const Ints& sizes) {
    const int64_t lowest = dtype == kInt8 ? -128 : 0;
    return tabulate(dtype, sizes, [&](const Ints& /*index*/) {
      return lowest + (one_in(2) ? between(0, 255) : 255 * between(0, 1));
    });
  }

  static Number sum_at(const Ints& at, const Array& x, Number x_zero, const Array& weight,
                       const Array& zero) {
    Number sum = 0;
    for (int64_t k = 0; k < weight.sizes[0]; ++k)
      sum += (x.at({at[0], k}) - x_zero) *
             (weight.at({k, at[1]}) - (zero.present ? zero.at({at[1]}) : 0));
    return sum;
  }
};

// Also with VNNI, which no other kernel is built for.
std::vector<int64_t> targets() {
  std::vector<int64_t> all = hwy::SupportedAndGeneratedTargets();
  if ((hwy::SupportedTargets() & HWY_AVX3_DL) != 0) all.push_back(HWY_AVX3_DL);
  return all;
}
INSTANTIATE_TEST_SUITE_P(Targets, Quantized, testing::ValuesIn(targets()),
                         [](const auto& test) { return std::string(hwy::TargetName(test.param)); });

TEST_P(Quantized, IntegerSumsAreExact) {
  for (int round = 0; round < 40; ++round) {
    const int64_t rows = one_in(8) ? 70 : between(1, 9);
    const int64_t depth = between(0, 45);
    const int64_t columns = between(1, one_in(3) ? 140 : 20);
    const Array x = bytes(any_of({kInt8, kUInt8}), {rows, depth});
    const Array weight = bytes(any_of({kInt8, kUInt8}), {depth, columns});
    const Array x_zero = one_in(4) ? Array() : bytes(x.dtype, {});
    const Array zero = one_in(4) ? Array() : bytes(weight.dtype, {one_in(2) ? 1 : columns});
    const Array expected = tabulate(kInt32, {rows, columns}, [&](const Ints& at) {
      return sum_at(at, x, x_zero.present ? x_zero.values[0] : 0, weight, zero);
    });
    RunOptions options{.first_constant = one_in(2) ? 1 : SIZE_MAX};
    if (one_in(3)) options.largest = {{rows + 5, depth}};
    EXPECT_TRUE(
        matches(run(ops::QuantizedMatMul{}, {x, weight, x_zero, zero}, options)[0], expected));
  }
}

TEST_P(Quantized, FloatInputIsQuantizedToItsOwnRange) {
  // From -1 to 3 in 255 steps, zero is at step 64.
  Array x = tabulate(kFloat32, {5, 37},
                     [&](const Ints& /*index*/) { return between(-10, 29) / 10.0F + 0.013F; });
  x.values[3] = -1;
  x.values[40] = 3;
  const float step = 4.0F / 255;
  const Array levels = tabulate(kUInt8, x.sizes, [&](const Ints& at) {
    return std::nearbyint(static_cast<float>(x.at(at)) / step) + 64;
  });
  const Array weight = bytes(kInt8, {37, 70});
  const Array scale = random_array(kFloat32, {70});
  const Array bias = random_array(kFloat32, {70});
  const Array expected = tabulate(kFloat32, {5, 70}, [&](const Ints& at) {
    return sum_at(at, levels, 64, weight, {}) * step * scale.at({at[1]}) + bias.at({at[1]});
  });
  const auto product = [&] {
    return run(ops::QuantizedMatMul{}, {x, weight, {}, {}, scale, bias}, {.first_constant = 1})[0];
  };
  EXPECT_TRUE(matches(product(), expected, 1e-6, 1e-6));

  x.values[100] = NAN;
  EXPECT_TRUE(
      std::ranges::all_of(product().values, [](Number value) { return std::isnan(value); }));
}

}  // namespace
}  // namespace revenant::cpu
