#include "revenant/cpu/gemm/gemm.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "revenant/tests/cpu/simd/each_target.h"
#include "revenant/tests/support/enums.h"

namespace revenant::cpu {
namespace {

using Gemm = EachTarget;
REVENANT_TEST_EACH_TARGET(Gemm);

struct Sizes {
  int64_t rows;
  int64_t depth;
  int64_t columns;
};

// Every tile shape and tail, then sizes that need blocking.
std::vector<Sizes> all_sizes() {
  std::vector<Sizes> sizes = {{0, 3, 3},    {3, 0, 5},     {20, 0, 5},   {3, 5, 0},   {9, 1100, 19},
                              {400, 5, 20}, {13, 200, 70}, {2, 700, 33}, {30, 40, 3}, {11, 3, 700}};
  for (int64_t rows = 1; rows <= 17; ++rows) {
    for (int64_t columns = 1 + rows % 3; columns <= (rows == 1 ? 150 : 70); columns += 3) {
      sizes.push_back({rows, 1 + (rows * 7 + columns) % 23, columns});
    }
  }
  return sizes;
}

double activated(GemmActivation activation, double x) {
  if (activation == GemmActivation::kRelu) return std::max(x, 0.0);
  if (activation == GemmActivation::kSigmoid) return 1 / (1 + std::exp(-x));
  return activation == GemmActivation::kTanh ? std::tanh(x) : x;
}

// A product with random layouts and options. Its operands are exact in all packed formats.
template <typename T>
class Product {
 public:
  Product(Sizes sizes, std::mt19937& random) : random_(random) {
    a = make_matrix(a_values_, sizes.rows, sizes.depth);
    b = make_matrix(b_values_, sizes.depth, sizes.columns);
    for (T& value : a_values_) value = std::round(value * 32767) / 32768;
    for (int64_t i = 0; i < sizes.rows; ++i) {
      for (int64_t k = 0; k < sizes.depth; k += 512) {
        a_values_[i * a.row_stride + k * a.column_stride] = T{-32767} / 32768;
      }
    }
    for (T& value : b_values_) value = std::round(value * 127) / 128;
    for (int64_t j = 0; j < sizes.columns && sizes.depth > 0; ++j) {
      b_values_[j * b.column_stride] = T{127} / 128;
    }
    c.row_stride = sizes.columns + random() % 3;
    results_ = values(sizes.rows * c.row_stride);
    before_ = results_;
    bias_ = values(sizes.columns);
    c.data = results_.data();
    if (random() % 2) c.bias = bias_.data();
    if (random() % 2) c.addend = random() % 2 ? results_.data() : before_.data();
    c.addend_row_stride = c.row_stride;
    const std::vector<GemmActivation> activations = test::all_values<GemmActivation>();
    c.activation = activations[random() % activations.size()];
  }

  // The largest error in units of rounding, counting any change between the rows.
  double error() const {
    double worst = 0;
    for (int64_t at = 0; at < std::ssize(results_); ++at) {
      const int64_t j = at % c.row_stride;
      const double wanted = j < b.columns ? expected(at / c.row_stride, j) : before_[at];
      const double error = std::abs(results_[at] - wanted);
      if (std::isnan(error)) return std::numeric_limits<double>::infinity();
      worst = std::max(worst, error);
    }
    return worst / std::numeric_limits<T>::epsilon() / static_cast<double>(4 + a.columns);
  }

  MatrixView<T> a;
  MatrixView<T> b;
  GemmOutput<T> c;

 private:
  std::vector<T> values(int64_t count) {
    std::vector<T> result(count);
    result.reserve(1);  // Like a storage, an empty one still has an address.
    for (T& value : result) value = std::uniform_real_distribution<T>(-1, 1)(random_);
    return result;
  }

  MatrixView<T> make_matrix(std::vector<T>& memory, int64_t rows, int64_t columns) {
    const bool transpose = random_() % 2;
    if (transpose) std::swap(rows, columns);
    const int64_t step = random_() % 5 == 0 ? 2 : 1;
    const int64_t stride = columns * step + random_() % 2;
    memory = values(rows * stride);
    const MatrixView<T> view{memory.data(), rows, columns, stride, step};
    return transpose ? view.transposed() : view;
  }

  double expected(int64_t i, int64_t j) const {
    double sum = 0;
    for (int64_t k = 0; k < a.columns; ++k) {
      sum += static_cast<double>(a.data[i * a.row_stride + k * a.column_stride]) *
             b.data[k * b.row_stride + j * b.column_stride];
    }
    if (c.bias) sum += bias_[j];
    if (c.addend) sum += before_[i * c.row_stride + j];
    return activated(c.activation, sum);
  }

  std::mt19937& random_;
  std::vector<T> a_values_, b_values_, bias_, results_, before_;
};

template <typename T, typename Multiply>
void check_all_sizes(Multiply multiply) {
  std::mt19937 random(1);
  for (const Sizes& sizes : all_sizes()) {
    for (int repeat = 0; repeat < 3; ++repeat) {
      Product<T> product(sizes, random);
      multiply(product);
      ASSERT_LT(product.error(), 1) << sizes.rows << " x " << sizes.depth << " x " << sizes.columns;
    }
  }
}

TEST_P(Gemm, PackedMatchesFloat64) {
  for (const auto format : {PackedFormat::kFloat32, PackedFormat::kBFloat16, PackedFormat::kInt8}) {
    SCOPED_TRACE(static_cast<int>(format));
    check_all_sizes<float>([format](auto& p) { gemm(p.a, PackedMatrix(p.b, format).view(), p.c); });
  }
}

TEST_P(Gemm, UnpackedMatchesFloat64) {
  check_all_sizes<float>([](auto& p) { gemm(p.a, p.b, p.c); });
}

TEST_P(Gemm, RangesOfPackedColumnsMakeUpTheWhole) {
  check_all_sizes<float>([](auto& p) {
    const PackedMatrix packed(p.b, PackedFormat::kInt8);
    for (int64_t j = 0; j < p.b.columns; j += kColumnAlignment) {
      const int64_t count = std::min(kColumnAlignment, p.b.columns - j);
      gemm(p.a, packed.view().column_range(j, count), p.c.from(0, j));
    }
  });
}

TEST_P(Gemm, NanStaysInItsRowAndSurvivesRelu) {
  const std::vector<float> a = {1, std::nanf(""), 1, 1};
  const std::vector<float> b = {1, 1};
  for (const auto format : {PackedFormat::kFloat32, PackedFormat::kBFloat16, PackedFormat::kInt8}) {
    float c[2] = {};
    gemm({a.data(), 2, 2, 2}, PackedMatrix({b.data(), 2, 1, 1}, format).view(),
         {.data = c, .row_stride = 1, .activation = GemmActivation::kRelu});
    EXPECT_TRUE(std::isnan(c[0]));
    EXPECT_FLOAT_EQ(c[1], 2);
    gemm({b.data(), 1, 2, 2}, PackedMatrix({a.data(), 2, 2, 2}, format).view(), {.data = c});
    EXPECT_FLOAT_EQ(c[0], 2);
    EXPECT_TRUE(std::isnan(c[1]));
  }
}

TEST_P(Gemm, Int8SumsDoNotOverflow) {
  const std::vector<float> ones(3000, 1);
  float c = 0;
  gemm({ones.data(), 1, 3000, 0},
       PackedMatrix({ones.data(), 3000, 1, 1}, PackedFormat::kInt8).view(), {.data = &c});
  EXPECT_FLOAT_EQ(c, 3000);
}

TEST(PlainGemm, Float64) {
  check_all_sizes<double>([](auto& p) { gemm(p.a, p.b, p.c); });
}

TEST(PlainGemm, IntegersWrapAround) {
  const int32_t a[] = {std::numeric_limits<int32_t>::max(), 1, -3, 4};
  const int32_t b[] = {1, 1};
  int32_t c[2] = {};
  gemm(MatrixView<int32_t>{a, 2, 2, 2}, {b, 2, 1, 1}, {.data = c, .row_stride = 1});
  EXPECT_EQ(c[0], std::numeric_limits<int32_t>::min());
  EXPECT_EQ(c[1], 1);
}

}  // namespace
}  // namespace revenant::cpu
