#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "revenant/tests/cpu/simd/each_target.h"
#include "revenant/tests/cpu/simd/vector_functions.h"

namespace revenant::cpu {
namespace {

using enum VectorFunction;
using Math = EachTarget;
REVENANT_TEST_EACH_TARGET(Math);

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr double kSmallestNormal = std::numeric_limits<float>::min();

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

// The worst error over a million floats of both signs up to `limit`, spread over every exponent.
// It is relative to the true value, or to `floor` if that is larger.
double worst_error(VectorFunction function, double (*exact)(double), float limit, double floor) {
  std::vector<float> inputs;
  for (uint32_t bits = 0; bits <= std::bit_cast<uint32_t>(limit); bits += 2039) {
    inputs.push_back(std::bit_cast<float>(bits | (bits << 31)));
  }
  std::vector<float> outputs = inputs;
  apply_in_place(function, outputs);
  double worst = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const double expected = exact(inputs[i]);
    const double error = std::abs(outputs[i] - expected) / std::max(std::abs(expected), floor);
    if (std::isnan(error)) return kInfinity;
    worst = std::max(worst, error);
  }
  return worst;
}

std::vector<float> applied(VectorFunction function, std::vector<float> values) {
  apply_in_place(function, values);
  return values;
}

TEST_P(Math, StaysWithinTheStatedBounds) {
  const float all = std::numeric_limits<float>::max();
  EXPECT_LT(worst_error(kTanh, std::tanh, all, kSmallestNormal), 4e-7);
  EXPECT_LT(worst_error(kGateSigmoid, logistic, all, 1), 3e-7);
  EXPECT_LT(worst_error(kSigmoid, logistic, all, kSmallestNormal), 3e-7);
  EXPECT_LT(worst_error(kExp, std::exp, 88.7F, kSmallestNormal), 2e-7);
}

TEST_P(Math, SaturatesExactly) {
  using Values = std::vector<float>;
  const Values far = {-kInfinity, -1e30F, -200, 200, 1e30F, kInfinity};
  EXPECT_EQ(applied(kTanh, far), (Values{-1, -1, -1, 1, 1, 1}));
  EXPECT_EQ(applied(kSigmoid, far), (Values{0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(applied(kGateSigmoid, far), (Values{0, 0, 0, 1, 1, 1}));
  EXPECT_EQ(applied(kExp, far), (Values{0, 0, 0, kInfinity, kInfinity, kInfinity}));
  EXPECT_EQ(applied(kTanh, {-9.5F, 0, 9.5F}), (Values{-1, 0, 1}));
  EXPECT_EQ(applied(kGateSigmoid, {-19, 0, 19}), (Values{0, 0.5F, 1}));
}

TEST_P(Math, PassesNanOn) {
  for (const VectorFunction function : {kExp, kTanh, kSigmoid, kGateSigmoid, kRelu}) {
    const std::vector<float> results = applied(function, {std::nanf(""), 1, -std::nanf("")});
    EXPECT_TRUE(std::isnan(results[0]));
    EXPECT_FALSE(std::isnan(results[1]));
    EXPECT_TRUE(std::isnan(results[2]));
  }
}

}  // namespace
}  // namespace revenant::cpu
