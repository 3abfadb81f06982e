#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/cpu/harness.h"

namespace revenant::cpu {
namespace {

using Kind = ops::Reduce::Kind;
using Numbers = std::vector<Number>;

// The elements of x that share each index of `kept`, which has 1 on the other axes.
std::vector<Numbers> groups_of(const Array& x, const Array& kept) {
  std::vector<Numbers> groups(kept.values.size());
  for_each_index(x.sizes, [&](const Ints& i) { groups[kept.place(i)].push_back(x.at(i)); });
  return groups;
}

// Replaces each line along `axis` by map(line), which has `length` elements.
Array map_lines(const Array& x, size_t axis, DType dtype, int64_t length,
                const std::function<Numbers(const Numbers&)>& map) {
  Ints sizes = x.sizes;
  sizes[axis] = 1;
  const Array kept(dtype, sizes);
  std::vector<Numbers> lines = groups_of(x, kept);
  for (Numbers& line : lines) line = map(line);
  sizes[axis] = length;
  return tabulate(dtype, sizes, [&](const Ints& i) { return lines[kept.place(i)][i[axis]]; });
}

Number reduce_reference(Kind kind, const Numbers& values) {
  Number result = kind == Kind::kProd ? 1 : 0;
  if (kind == Kind::kMax || kind == Kind::kMin) result = kind == Kind::kMax ? -INFINITY : INFINITY;
  for (const Number value : values) {
    if (std::isnan(value)) return value;
    if (kind == Kind::kSum || kind == Kind::kMean) result += value;
    if (kind == Kind::kL2) result += value * value;
    if (kind == Kind::kProd) result *= value;
    if (kind == Kind::kMax) result = std::max(result, value);
    if (kind == Kind::kMin) result = std::min(result, value);
  }
  if (kind == Kind::kMean) return result / static_cast<Number>(values.size());
  return kind == Kind::kL2 ? std::sqrt(result) : result;
}

// Indices from the best value to the worst, with NaN as the largest.
Numbers ranking(const Numbers& line, bool largest) {
  Numbers order(line.size());
  std::iota(order.begin(), order.end(), 0);
  const auto key = [&](Number i) {
    const Number value = line[static_cast<size_t>(i)];
    return (largest ? -1 : 1) * (std::isnan(value) ? INFINITY : value);
  };
  std::stable_sort(order.begin(), order.end(), [&](Number a, Number b) { return key(a) < key(b); });
  return order;
}

class Reductions : public KernelTest {
 protected:
  RunOptions options_for(const Array& x) {
    RunOptions options{.first_constant = one_in(2) ? 1 : SIZE_MAX};
    if (one_in(3)) options.largest = {grown(x.sizes)};
    return options;
  }

  // Sometimes with a NaN.
  Array random_input(DType dtype, int64_t least_rank = 1) {
    Array x = random_array(dtype, random_sizes(between(least_rank, 4), 800));
    if (is_floating_point(dtype) && one_in(4)) x.values[between(0, std::ssize(x.values) - 1)] = NAN;
    return x;
  }

  int64_t random_axis(const Array& x) { return between(0, std::ssize(x.sizes) - 1); }
  int64_t spelled(int64_t axis, const Array& x) {
    return one_in(2) ? axis : axis - std::ssize(x.sizes);
  }
};
REVENANT_TEST_EACH_TARGET(Reductions);

TEST_P(Reductions, ReduceOverAnyAxes) {
  for (int trial = 0; trial < 400; ++trial) {
    const ops::Reduce op{any_value<Kind>(), one_in(2), true};
    const DType dtype =
        op.kind == Kind::kProd || !one_in(3) ? kFloat32 : any_of({kFloat64, kInt64, kInt32});
    const Array x = random_input(dtype, 0);
    Numbers axes;
    Ints kept = x.sizes;
    Ints sizes;
    for (int64_t axis = 0; axis < std::ssize(kept); ++axis) {
      const bool reduced = one_in(2);
      if (reduced) axes.push_back(spelled(axis, x));
      if (reduced) kept[axis] = 1;
      if (!reduced || op.keepdim) sizes.push_back(kept[axis]);
    }
    Numbers expected;
    for (const Numbers& group : groups_of(x, Array(dtype, kept))) {
      const Number value = reduce_reference(op.kind, group);
      expected.push_back(is_floating_point(dtype) ? value : std::trunc(value));
    }
    const Array given(any_of({kInt64, kInt32}), {std::ssize(axes)}, axes);
    ASSERT_TRUE(matches(run(op, {x, given}, options_for(x))[0], {dtype, sizes, expected},
                        dtype == kFloat32 ? 3e-7 : 1e-14, dtype == kFloat32 ? 1e-5 : 1e-13))
        << op.label() << " " << trial;
  }
}

TEST_P(Reductions, ReduceOverNothing) {
  for (const Kind kind : test::all_values<Kind>()) {
    const ops::Reduce op{kind};
    const Number expected = reduce_reference(op.kind, {});
    EXPECT_TRUE(matches(run(op, {Array(kFloat32, {2, 0}), Array(kInt64, {1}, {1})})[0],
                        {kFloat32, {2}, {expected, expected}}));
  }
  EXPECT_TRUE(
      matches(run(ops::Reduce{Kind::kMax}, {Array(kInt32, {0})})[0], {kInt32, {}, {INT32_MIN}}));
}

TEST_P(Reductions, LongSumsStayAccurate) {
  constexpr int64_t kLength = 100'000;
  const Number tenth = 0.1F;
  Array x(kFloat32, {kLength, 2}, Numbers(2 * kLength, tenth));
  const ops::Reduce sum{Kind::kSum};
  const RunOptions dense{.contiguous = true};
  EXPECT_TRUE(matches(run(sum, {x}, dense)[0], {kFloat32, {}, {2 * kLength * tenth}}, 3e-7));
  x.values[1] = INFINITY;
  EXPECT_TRUE(matches(run(sum, {x, Array(kInt64, {1}, {0})}, dense)[0],
                      {kFloat32, {2}, {kLength * tenth, INFINITY}}, 3e-7));
}

TEST_P(Reductions, ArgReduceFindsTheFirstOrLastBest) {
  for (int trial = 0; trial < 80; ++trial) {
    const Array x = random_input(any_of({kFloat32, kFloat64, kInt32, kUInt8}));
    const int64_t axis = random_axis(x);
    const ops::ArgReduce op{one_in(2), spelled(axis, x), true, one_in(2)};
    const Array expected = map_lines(x, axis, kInt64, 1, [&](Numbers line) {
      for (Number& value : line) value *= op.largest ? 1 : -1;
      if (op.last_of_equals) std::ranges::reverse(line);
      const Number best = ranking(line, true)[0];
      return Numbers{op.last_of_equals ? static_cast<Number>(line.size() - 1) - best : best};
    });
    ASSERT_TRUE(matches(run(op, {x}, options_for(x))[0], expected));
  }
}

TEST_P(Reductions, CumSum) {
  for (int trial = 0; trial < 50; ++trial) {
    const Array x = random_input(any_of({kFloat32, kFloat64, kInt64}));
    const int64_t axis = random_axis(x);
    const ops::CumSum op{one_in(2), one_in(2)};
    const Array expected = map_lines(x, axis, x.dtype, x.sizes[axis], [&](Numbers line) {
      if (op.reverse) std::ranges::reverse(line);
      if (op.exclusive) line.insert(line.begin(), 0);
      std::partial_sum(line.begin(), line.end(), line.begin());
      if (op.exclusive) line.pop_back();
      if (op.reverse) std::ranges::reverse(line);
      return line;
    });
    const Array given(kInt32, {}, {static_cast<Number>(spelled(axis, x))});
    ASSERT_TRUE(matches(run(op, {x, given}, options_for(x))[0], expected, 2e-7, 1e-13));
  }
}

TEST_P(Reductions, Softmax) {
  for (int trial = 0; trial < 120; ++trial) {
    Array x = random_input(one_in(5) ? kFloat64 : kFloat32);
    x.values[0] = any_of<Number>({0, -INFINITY, 1000, INFINITY});
    const int64_t axis = random_axis(x);
    const ops::Softmax op{spelled(axis, x), one_in(2)};
    const Array expected = map_lines(x, axis, x.dtype, x.sizes[axis], [&](Numbers line) {
      const Number largest = reduce_reference(Kind::kMax, line);
      Number sum = 0;
      for (Number& value : line) sum += std::exp(value -= largest);
      for (Number& value : line) value = op.log ? value - std::log(sum) : std::exp(value) / sum;
      return line;
    });
    const double tolerance = x.dtype == kFloat32 ? 1e-6 : 1e-14;
    ASSERT_TRUE(
        matches(run(op, {x}, options_for(x))[0], expected, tolerance, op.log ? tolerance : 0));
  }
}

TEST_P(Reductions, TopKKeepsEqualsInOrder) {
  for (int trial = 0; trial < 50; ++trial) {
    const Array x = random_input(any_of({kFloat32, kInt64, kUInt8}));
    const int64_t axis = random_axis(x);
    const int64_t k = between(0, x.sizes[axis]);
    const ops::TopK op{spelled(axis, x), one_in(2)};
    const Array indices = map_lines(x, axis, kInt64, k,
                                    [&](const Numbers& line) { return ranking(line, op.largest); });
    const Array values = tabulate(x.dtype, indices.sizes, [&](Ints i) {
      i[axis] = static_cast<int64_t>(indices.at(i));
      return x.at(i);
    });
    const auto results = run(op, {x, Array(kInt64, {1}, {static_cast<Number>(k)})}, options_for(x));
    ASSERT_TRUE(matches(results[0], values));
    ASSERT_TRUE(matches(results[1], indices));
  }
}

TEST_P(Reductions, LayerNorm) {
  for (int trial = 0; trial < 120; ++trial) {
    const Array x = random_input(one_in(5) ? kFloat64 : kFloat32);
    const int64_t axis = random_axis(x);
    const ops::LayerNorm op{spelled(axis, x), 0.01, one_in(2)};
    const auto parameter = [&] {
      const Ints sizes(x.sizes.begin() + (one_in(4) ? random_axis(x) : axis), x.sizes.end());
      return one_in(4) ? Array() : random_array(x.dtype, sizes);
    };
    const std::vector<Array> in{x, parameter(), parameter()};
    Ints kept = x.sizes;
    std::fill(kept.begin() + axis, kept.end(), 1);
    Array mean(x.dtype, kept);
    Array inverse = mean;
    size_t row = 0;
    for (Numbers& group : groups_of(x, mean)) {
      mean.values[row] = reduce_reference(Kind::kMean, group);
      for (Number& value : group) value = (value - mean.values[row]) * (value - mean.values[row]);
      inverse.values[row++] = 1 / std::sqrt(reduce_reference(Kind::kMean, group) + op.eps);
    }
    const Array y = tabulate(x.dtype, x.sizes, [&](const Ints& i) {
      return (x.at(i) - mean.at(i)) * inverse.at(i) * (in[1].present ? in[1].at(i) : 1) +
             (in[2].present ? in[2].at(i) : 0);
    });
    const std::vector<Array> results =
        run(op, in, in[1].present || in[2].present ? RunOptions{} : options_for(x));
    const double tolerance = x.dtype == kFloat32 ? 3e-6 : 1e-14;
    for (size_t i = 0; i < results.size(); ++i) {
      ASSERT_TRUE(matches(results[i], std::array{y, mean, inverse}[i], tolerance, tolerance));
    }
  }
}

TEST_P(Reductions, BatchNorm) {
  for (int trial = 0; trial < 120; ++trial) {
    const Array x = random_input(one_in(5) ? kFloat64 : kFloat32, 2);
    std::vector<Array> in{x};
    for (int i = 0; i < 4; ++i)
      in.push_back(one_in(5) ? Array() : random_array(x.dtype, {x.sizes[1]}));
    for (Number& variance : in[4].values) variance = std::abs(variance);
    const ops::BatchNorm op{0.25};
    const Array expected = tabulate(x.dtype, x.sizes, [&](const Ints& i) {
      const auto value = [&](size_t operand, Number absent) {
        return in[operand].present ? in[operand].values[i[1]] : absent;
      };
      return (x.at(i) - value(3, 0)) / std::sqrt(value(4, 0.75) + op.eps) * value(1, 1) +
             value(2, 0);
    });
    RunOptions options = options_for(x);
    for (Ints& largest : options.largest) largest[1] = x.sizes[1];
    const double tolerance = x.dtype == kFloat32 ? 5e-7 : 1e-15;
    ASSERT_TRUE(matches(run(op, in, options)[0], expected, tolerance, tolerance));
  }
}

// Lengths on either side of each vector width, and values that no sum of theirs holds exactly.
constexpr std::array<int64_t, 7> kRowLengths = {1, 3, 7, 17, 161, 257, 5001};
constexpr std::array<double, 5> kOffsets = {-23.025850929940457, 0.1, 1234.567, 1e10 / 3, -3e38};

Number stored_as(DType dtype, double value) {
  return dtype == kFloat32 ? static_cast<float>(value) : value;
}

Array filled(DType dtype, const Ints& sizes, Number value) {
  return tabulate(dtype, sizes, [&](const Ints&) { return value; });
}

TEST_P(Reductions, TheMeanOfEqualValuesIsExactlyThatValue) {
  const ops::Reduce mean{Kind::kMean};
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t length : kRowLengths) {
      for (const double offset : kOffsets) {
        const Number value = stored_as(dtype, offset);
        for (const Number axis : {0, 1}) {
          const Array x = filled(dtype, axis == 0 ? Ints{length, 19} : Ints{19, length}, value);
          ASSERT_TRUE(matches(run(mean, {x, Array(kInt64, {1}, {axis})}, {.contiguous = true})[0],
                              filled(dtype, {19}, value)));
        }
      }
    }
    EXPECT_TRUE(matches(run(mean, {Array(dtype, {2}, {1, INFINITY})})[0], {dtype, {}, {INFINITY}}));
  }
}

TEST_P(Reductions, LayerNormOfAConstantRowIsZero) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t length : kRowLengths) {
      for (const double offset : kOffsets) {
        const Number value = stored_as(dtype, offset);
        const auto results =
            run(ops::LayerNorm{-1, 1e-12, true}, {filled(dtype, {2, length}, value)});
        ASSERT_TRUE(matches(results[0], Array(dtype, {2, length}))) << length << " of " << offset;
        ASSERT_TRUE(matches(results[1], filled(dtype, {2, 1}, value)));
      }
    }
  }
}

TEST_P(Reductions, LayerNormLosesNothingToALargeOffset) {
  const ops::LayerNorm op{-1, 1e-12};
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t length : kRowLengths) {
      // Whole numbers, on the largest offset at which the dtype still tells them apart.
      const Number offset = dtype == kFloat32 ? 16'000'000 : 9e15;
      const Array noise = tabulate(dtype, {3, length}, [&](const Ints&) { return between(-2, 2); });
      const Array x =
          tabulate(dtype, noise.sizes, [&](const Ints& i) { return offset + noise.at(i); });
      ASSERT_TRUE(
          matches(run(op, {x})[0], run(op, {noise})[0], 0, dtype == kFloat32 ? 1e-6 : 1e-12))
          << length;
    }
  }
}

}  // namespace
}  // namespace revenant::cpu
