#include <algorithm>

#include "tests/cpu/harness.h"

namespace revenant::cpu {
namespace {

Ints joined(std::initializer_list<std::span<const int64_t>> parts) {
  Ints all;
  for (const std::span<const int64_t> part : parts) all.insert(all.end(), part.begin(), part.end());
  return all;
}

int64_t from_front(Number index, int64_t size) {
  return (static_cast<int64_t>(index) + size) % size;
}

Number scattered(ops::ScatterReduction reduction, Number old, Number update) {
  switch (reduction) {
    case ops::ScatterReduction::kAdd:
      return old + update;
    case ops::ScatterReduction::kMul:
      return old * update;
    case ops::ScatterReduction::kMax:
      return std::max(old, update);
    case ops::ScatterReduction::kMin:
      return std::min(old, update);
    case ops::ScatterReduction::kReplace:
      break;
  }
  return update;
}

// Where element `i` of the slices lies in x. The first `batch` axes are shared.
Ints slice_element(const Array& x, const Array& indices, size_t batch, const Ints& i) {
  const size_t leading = indices.sizes.size() - 1;
  Ints place(i.begin(), i.begin() + static_cast<int64_t>(batch));
  for (int64_t k = 0; k < indices.sizes.back(); ++k) {
    const Number index = indices.at(joined({std::span(i).first(leading), {&k, 1}}));
    place.push_back(from_front(index, x.sizes[place.size()]));
  }
  return joined({place, std::span(i).subspan(leading)});
}

class Indexing : public KernelTest {
 protected:
  RunOptions constants() { return {.first_constant = one_in(2) ? 1 : SIZE_MAX}; }

  Array random_input() {
    return random_array(any_of({kFloat32, kInt64, kInt16, kBool}),
                        random_sizes(between(1, 4), 200));
  }

  // `size` gives the length of the axis that an index points along.
  Array random_indices(const Ints& sizes, const std::function<int64_t(const Ints&)>& size) {
    int64_t last = 0;
    return tabulate(any_of({kInt64, kInt32}), sizes, [&](const Ints& i) {
      last =
          one_in(2) && last + 1 < size(i) && last >= 0 ? last + 1 : between(-size(i), size(i) - 1);
      return last;
    });
  }

  Array element_indices(const Array& x, int64_t axis) {
    Ints sizes = x.sizes;
    for (int64_t& size : sizes) size = between(1, size);
    sizes[axis] = between(0, 4);
    return random_indices(sizes, [&](const Ints&) { return x.sizes[axis]; });
  }

  Array slice_indices(const Array& x, size_t batch) {
    const int64_t depth = between(1, static_cast<int64_t>(x.sizes.size() - batch));
    const Ints sizes =
        joined({std::span(x.sizes).first(batch), random_sizes(between(0, 2), 5), {&depth, 1}});
    return random_indices(sizes, [&](const Ints& i) { return x.sizes[batch + i.back()]; });
  }

  static Ints slice_sizes(const Array& x, const Array& indices, size_t batch) {
    return joined({std::span(indices.sizes).first(indices.sizes.size() - 1),
                   std::span(x.sizes).subspan(batch + indices.sizes.back())});
  }
};
REVENANT_TEST_EACH_TARGET(Indexing);

TEST_P(Indexing, Gather) {
  for (int trial = 0; trial < 100; ++trial) {
    const Array x = random_input();
    const int64_t axis = between(0, std::ssize(x.sizes) - 1);
    const Array indices =
        random_indices(random_sizes(between(0, 2), 30), [&](const Ints&) { return x.sizes[axis]; });
    const std::span<const int64_t> sizes = x.sizes;
    const Array expected = tabulate(
        x.dtype, joined({sizes.first(axis), indices.sizes, sizes.subspan(axis + 1)}),
        [&](const Ints& i) {
          const auto rest = std::span(i).subspan(axis);
          const size_t rank = indices.sizes.size();
          const int64_t index = from_front(indices.at(joined({rest.first(rank)})), sizes[axis]);
          return x.at(joined({std::span(i).first(axis), {&index, 1}, rest.subspan(rank)}));
        });
    RunOptions options = constants();
    if (one_in(3)) options.largest = {grown(x.sizes)};
    ASSERT_TRUE(matches(run(ops::Gather{axis}, {x, indices}, options)[0], expected));
  }
}

TEST_P(Indexing, GatherElements) {
  for (int trial = 0; trial < 60; ++trial) {
    const Array x = random_input();
    const int64_t axis = between(0, std::ssize(x.sizes) - 1);
    const Array indices = element_indices(x, axis);
    const Array expected = tabulate(x.dtype, indices.sizes, [&](Ints i) {
      i[axis] = from_front(indices.at(i), x.sizes[axis]);
      return x.at(i);
    });
    ASSERT_TRUE(
        matches(run(ops::GatherElements{axis - std::ssize(x.sizes)}, {x, indices}, constants())[0],
                expected));
  }
}

TEST_P(Indexing, GatherND) {
  for (int trial = 0; trial < 60; ++trial) {
    const Array x = random_input();
    const int64_t batch = between(0, std::ssize(x.sizes) - 1);
    const Array indices = slice_indices(x, batch);
    const Array expected = tabulate(x.dtype, slice_sizes(x, indices, batch), [&](const Ints& i) {
      return x.at(slice_element(x, indices, batch, i));
    });
    ASSERT_TRUE(matches(run(ops::GatherND{batch}, {x, indices}, constants())[0], expected));
  }
}

TEST_P(Indexing, Scatters) {
  for (int trial = 0; trial < 120; ++trial) {
    const Array x = random_array(any_of({kFloat64, kInt64}), random_sizes(between(1, 4), 200));
    const auto reduction = any_value<ops::ScatterReduction>();
    const int64_t axis = between(0, std::ssize(x.sizes) - 1);
    const bool slices = one_in(2);
    const Array indices = slices ? slice_indices(x, 0) : element_indices(x, axis);
    const Array updates =
        random_array(x.dtype, slices ? slice_sizes(x, indices, 0) : indices.sizes);
    Array expected = x;
    for_each_index(updates.sizes, [&](const Ints& i) {
      Ints place = slices ? slice_element(x, indices, 0, i) : i;
      if (!slices) place[axis] = from_front(indices.at(i), x.sizes[axis]);
      expected.at(place) = scattered(reduction, expected.at(place), updates.at(i));
    });
    const Op op =
        slices ? Op(ops::ScatterND{reduction}) : Op(ops::ScatterElements{axis, reduction});
    ASSERT_TRUE(matches(run(op, {x, indices, updates}, constants())[0], expected, 1e-14, 1e-14));
  }
}

TEST_P(Indexing, AnIndexOutOfRangeIsNamed) {
  const Array x(kFloat32, {3});
  const Array update(kFloat32, {1});
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MIN, INT64_MAX}) {
    const Array flat(kInt64, {1}, {static_cast<Number>(index)});
    const Array nested(kInt64, {1, 1}, flat.values);
    const std::string expected = "index " + std::to_string(index) +
                                 " is out of range for axis 0 of size 3 (expected -3 to 2)";
    EXPECT_EQ(error_of(ops::Gather{}, {x, flat}), expected);
    EXPECT_EQ(error_of(ops::GatherElements{}, {x, flat}), expected);
    EXPECT_EQ(error_of(ops::GatherND{}, {x, nested}), expected);
    EXPECT_EQ(error_of(ops::ScatterElements{}, {x, flat, update}), expected);
    EXPECT_EQ(error_of(ops::ScatterND{}, {x, nested, update}), expected);
    EXPECT_EQ(error_of(ops::ScatterND{}, {x, nested, update}, {.first_constant = 1}), expected);
  }
  EXPECT_EQ(error_of(ops::Gather{.refuse_negative = true}, {x, Array(kInt32, {}, {-1})}),
            "index -1 is out of range for axis 0 of size 3 (expected 0 to 2)");
}

}  // namespace
}  // namespace revenant::cpu
