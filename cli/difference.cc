#include "revenant/cli/difference.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace revenant::cli {
namespace {

double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a) || std::isnan(b) ? std::numeric_limits<double>::infinity() : std::abs(a - b);
}

// Large integers can differ and still round to one double.
double distance(int64_t a, int64_t b) {
  return static_cast<double>(static_cast<uint64_t>(std::max(a, b)) -
                             static_cast<uint64_t>(std::min(a, b)));
}

template <typename T>
Difference measure(const std::vector<T>& actual, const std::vector<T>& expected) {
  Difference difference;
  double squares = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    const double gap = distance(actual[i], expected[i]);
    const auto wanted = static_cast<double>(expected[i]);
    squares += gap * gap;
    if (std::isfinite(wanted))
      difference.largest_expected = std::max(difference.largest_expected, std::abs(wanted));
    if (gap <= difference.largest) continue;
    difference.largest = gap;
    difference.position = static_cast<int64_t>(i);
    difference.actual = static_cast<double>(actual[i]);
    difference.expected = wanted;
  }
  if (!actual.empty())
    difference.root_mean_square = std::sqrt(squares / static_cast<double>(actual.size()));
  return difference;
}

}  // namespace

Difference measure_difference(const Tensor& actual, const Tensor& expected) {
  if (is_floating_point(actual.dtype()) || is_floating_point(expected.dtype())) {
    return measure(actual.to_vector<double>(), expected.to_vector<double>());
  }
  return measure(actual.to_vector<int64_t>(), expected.to_vector<int64_t>());
}

}  // namespace revenant::cli
