// Runs one kernel on randomly laid out memory, and compares it with a reference.
#pragma once

#include <functional>
#include <random>
#include <string>
#include <vector>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tests/cpu/simd/each_target.h"
#include "revenant/tests/support/enums.h"

namespace revenant::cpu {

// Holds every int64 and every double. A 16-bit float is given as its bits.
using Number = long double;

// A tensor's elements in row-major order.
struct Array {
  Array() = default;
  Array(DType type, Ints shape, std::vector<Number> elements = {});

  // With broadcasting.
  int64_t place(const Ints& index) const;
  Number at(const Ints& index) const { return values[place(index)]; }
  Number& at(const Ints& index) { return values[place(index)]; }

  bool present = false;
  DType dtype = kFloat32;
  Ints sizes;
  std::vector<Number> values;
};

// Visits every index in row-major order.
void for_each_index(const Ints& sizes, const std::function<void(const Ints&)>& visit);

// An array of value(index).
Array tabulate(DType dtype, const Ints& sizes, const std::function<Number(const Ints&)>& value);

struct RunOptions {
  // The operands from this one on are constants.
  size_t first_constant = SIZE_MAX;
  // If given, the kernel is resizable, and the first operands are prepared at these sizes.
  std::vector<Ints> largest = {};
  FusedActivation activation = FusedActivation::kNone;
  bool contiguous = false;
  int threads = 1;
  WeightPrecision precision = WeightPrecision::kFloat32;
};

class KernelTest : public EachTarget {
 protected:
  // From `low` to `high`, inclusive.
  int64_t between(int64_t low, int64_t high);
  bool one_in(int64_t odds) { return between(1, odds) == 1; }
  template <typename T>
  T any_of(std::initializer_list<T> choices) {
    return choices.begin()[between(0, static_cast<int64_t>(choices.size()) - 1)];
  }
  template <typename Enum>
  Enum any_value() {
    const std::vector<Enum> values = test::all_values<Enum>();
    return values[between(0, std::ssize(values) - 1)];
  }
  // Mostly short axes and one longer one, with about `most` elements at most.
  Ints random_sizes(int64_t rank, int64_t most = 1500);
  // Floats in [-bound, bound]; integers in a wider range.
  Array random_array(DType dtype, const Ints& sizes, double bound = 2);
  // Some axes larger, for RunOptions::largest.
  Ints grown(Ints sizes);

  // Fails the test if the kernel writes outside its results or its scratch memory.
  std::vector<Array> run(const Op& op, const std::vector<Array>& operands,
                         const RunOptions& options = {});
  // The message of the Error that running throws.
  std::string error_of(const Op& op, const std::vector<Array>& operands,
                       const RunOptions& options = {});

 private:
  // --gtest_random_seed gives other cases.
  std::mt19937_64 random_{static_cast<uint64_t>(GTEST_FLAG_GET(random_seed))};
};

// Each element is within `absolute` + `relative` * |expected|. NaN and infinities must match.
testing::AssertionResult matches(const Array& actual, const Array& expected, double relative = 0,
                                 double absolute = 0);

}  // namespace revenant::cpu
