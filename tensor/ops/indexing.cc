#include "revenant/tensor/ops/indexing.h"

#include <algorithm>
#include <array>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

// Checks indices that name one element each, by its place along `axis`.
void check_element_indices(const TensorMeta& x, const TensorMeta& indices, int64_t axis) {
  check_index(indices);
  const size_t index = wrap_axis(axis, x.rank());
  bool fits = indices.rank() == x.rank();
  for (size_t other = 0; fits && other < x.sizes.size(); ++other) {
    fits = other == index || symbolic::require_at_least(x.sizes[other], indices.sizes[other]);
  }
  if (!fits) refuse("the indices, ", indices, ", must fit inside ", x, " except on axis ", axis);
}

// The sizes of all the slices that rows of coordinates name.
Shape slice_sizes(const TensorMeta& x, const TensorMeta& indices, int64_t batch_dims) {
  check_index(indices);
  check_rank_at_least(indices, 1);
  const int64_t depth = to_ints({&indices.sizes.back(), 1})[0];
  if (batch_dims < 0 || batch_dims >= indices.rank() || depth > x.rank() - batch_dims ||
      !std::equal(x.sizes.begin(), x.sizes.begin() + batch_dims, indices.sizes.begin(),
                  symbolic::require_equal)) {
    refuse("the coordinates, ", indices, ", do not fit ", x, " with ", batch_dims, " batch axes");
  }
  Shape sizes(indices.sizes.begin(), indices.sizes.end() - 1);
  sizes.insert(sizes.end(), x.sizes.begin() + batch_dims + depth, x.sizes.end());
  return sizes;
}

Metas scattered(Operands in, const Shape& update_sizes) {
  check_same_dtype(in[0], in[2]);
  check_optional(in, 2, "the update", in[0], update_sizes);
  return dense_result(in[0].dtype, in[0].sizes);
}

// The axes other than `axis` on which x and the indices run side by side. Where the indices are
// shorter, they meet only the start of x, which no rule describes.
AxisRules element_axes(Operands in, int64_t axis) {
  AxisRules rules;
  for (size_t other = 0; other < in[0].sizes.size(); ++other) {
    if (other == wrap_axis(axis, in[0].rank()) || !in[0].sizes[other].same_as(in[1].sizes[other]))
      continue;
    rules.push_back(independent_axis(other, other));
    for (size_t i = 1; i < in.size(); ++i) rules.back().operands.push_back({i, other});
  }
  return rules;
}

}  // namespace

Metas Gather::infer(Operands in) const {
  check_index(in[1]);
  Shape sizes = in[0].sizes;
  const auto place =
      sizes.erase(sizes.begin() + static_cast<int64_t>(wrap_axis(axis, in[0].rank())));
  sizes.insert(place, in[1].sizes.begin(), in[1].sizes.end());
  return dense_result(in[0].dtype, std::move(sizes));
}

AxisRules Gather::axes(Operands in, const Metas& /*out*/) const {
  const size_t index = wrap_axis(axis, in[0].rank());
  const size_t index_rank = in[1].sizes.size();
  AxisRules rules = {{AxisRule::Kind::kIndexed, {{0, index}}}};
  for (size_t from = 0; from < in[0].sizes.size(); ++from) {
    if (from != index)
      rules.push_back(independent_axis(from, from < index ? from : from + index_rank - 1));
  }
  for (size_t from = 0; from < index_rank; ++from)
    rules.push_back({AxisRule::Kind::kIndependent, {{1, from}}, {{0, index + from}}});
  return rules;
}

Metas GatherElements::infer(Operands in) const {
  check_element_indices(in[0], in[1], axis);
  return dense_result(in[0].dtype, in[1].sizes);
}

AxisRules GatherElements::axes(Operands in, const Metas& /*out*/) const {
  const size_t index = wrap_axis(axis, in[0].rank());
  AxisRules rules = element_axes(in, axis);
  rules.push_back({AxisRule::Kind::kIndexed, {{0, index}}});
  rules.push_back({AxisRule::Kind::kIndependent, {{1, index}}, {{0, index}}});
  return rules;
}

Metas GatherND::infer(Operands in) const {
  return dense_result(in[0].dtype, slice_sizes(in[0], in[1], batch_dims));
}

AxisRules GatherND::axes(Operands in, const Metas& /*out*/) const {
  const auto batch_rank = static_cast<size_t>(batch_dims);
  const size_t index_rank = in[1].sizes.size() - 1;
  const size_t first_kept = batch_rank + static_cast<size_t>(in[1].sizes.back().value());
  AxisRules rules;
  for (size_t to = 0; to < index_rank; ++to) {
    rules.push_back({AxisRule::Kind::kIndependent, {{1, to}}, {{0, to}}});
    if (to < batch_rank) rules.back().operands.push_back({0, to});
  }
  for (size_t from = batch_rank; from < in[0].sizes.size(); ++from) {
    rules.push_back(from < first_kept ? AxisRule{AxisRule::Kind::kIndexed, {{0, from}}}
                                      : independent_axis(from, index_rank + from - first_kept));
  }
  return rules;
}

EnumNames enum_names(ScatterReduction /*reduction*/) {
  using enum ScatterReduction;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kReplace, "replace"},
      {kAdd, "add"},
      {kMul, "mul"},
      {kMax, "max"},
      {kMin, "min"},
  });
  return kNames;
}

Metas ScatterElements::infer(Operands in) const {
  check_element_indices(in[0], in[1], axis);
  return scattered(in, in[1].sizes);
}

AxisRules ScatterElements::axes(Operands in, const Metas& /*out*/) const {
  return element_axes(in, axis);
}

Metas ScatterND::infer(Operands in) const { return scattered(in, slice_sizes(in[0], in[1], 0)); }

AxisRules ScatterND::axes(Operands in, const Metas& /*out*/) const {
  const auto depth = static_cast<size_t>(in[1].sizes.back().value());
  AxisRules rules;
  for (size_t kept = depth; kept < in[0].sizes.size(); ++kept) {
    rules.push_back(independent_axis(kept, kept));
    rules.back().operands.push_back({2, in[1].sizes.size() - 1 + kept - depth});
  }
  return rules;
}

}  // namespace revenant::ops
