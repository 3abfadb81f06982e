#include "revenant/tests/support/checks.h"

#include <algorithm>
#include <cmath>

namespace revenant::test {

testing::AssertionResult close(const Tensor& got, const Tensor& expected, double tolerance) {
  double largest = 1;
  for (const double value : expected.to_vector<double>()) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  if (got.dtype() == expected.dtype() && got.sizes() == expected.sizes() &&
      max_abs_difference(got, expected) <= tolerance * largest) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << "got\n" << got << "\nexpected\n" << expected;
}

testing::AssertionResult close(const Tensors& got, const Tensors& expected, double tolerance) {
  if (got.size() != expected.size())
    return testing::AssertionFailure() << got.size() << " tensors, not " << expected.size();
  for (size_t i = 0; i < got.size(); ++i) {
    testing::AssertionResult result = close(got[i], expected[i], tolerance);
    if (!result) return result << "\nin tensor " << i;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult says(const std::string& whole,
                              std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    if (whole.find(word) == std::string::npos)
      return testing::AssertionFailure() << "no \"" << word << "\" in: " << whole;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult refuses(const std::function<void()>& action,
                                 std::initializer_list<std::string_view> words) {
  try {
    action();
  } catch (const Error& error) {
    return says(error.what(), words);
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

std::string scratch_path(const std::string& name) { return testing::TempDir() + "/" + name; }

}  // namespace revenant::test
