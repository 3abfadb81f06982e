#include "revenant/tensor/ops/reductions.h"

#include <array>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using symbolic::require_at_least;

Shape reduced_sizes(const Shape& sizes, uint32_t axes, bool keepdim) {
  Shape result;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if ((axes >> axis & 1) == 0) {
      result.push_back(sizes[axis]);
    } else if (keepdim) {
      result.emplace_back(1);
    }
  }
  return result;
}

// `axes` has a bit for each axis that is reduced.
AxisRules reduction_axes(const TensorMeta& x, uint32_t axes, bool keepdim) {
  AxisRules rules;
  size_t to = 0;
  for (size_t from = 0; from < x.sizes.size(); ++from) {
    if ((axes >> from & 1) == 0) {
      rules.push_back(independent_axis(from, to++));
      continue;
    }
    rules.push_back({AxisRule::Kind::kMixed, {{0, from}}});
    if (keepdim) rules.back().results.push_back({0, to++});
  }
  return rules;
}

AxisRules mixed_along(int64_t axis, const Metas& out) {
  AxisRules rules = same_axes(out);
  rules[wrap_axis(axis, out[0].rank())].kind = AxisRule::Kind::kMixed;
  return rules;
}

}  // namespace

EnumNames enum_names(Reduce::Kind /*kind*/) {
  using enum Reduce::Kind;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kSum, "sum"},
      {kMean, "mean"},
      {kProd, "prod"},
      {kMax, "max"},
      {kMin, "min"},
      {kL2, "l2"},
  });
  return kNames;
}

std::string_view Reduce::label() const { return name_of(kind); }

uint32_t Reduce::reduced_axes(std::span<const int64_t> axes, int64_t rank) const {
  if (axes.empty()) return empty_axes_reduce_nothing ? 0 : (1U << rank) - 1;
  uint32_t mask = 0;
  for (const int64_t axis : axes) mask |= 1U << wrap_axis(axis, rank);
  return mask;
}

Metas Reduce::infer(Operands in) const {
  const TensorMeta& x = in[0];
  if (kind != Kind::kMax && kind != Kind::kMin) check_number(x);
  return dense_result(x.dtype, reduced_sizes(x.sizes, reduced_axes(in.ints(1), x.rank()), keepdim));
}

AxisRules Reduce::axes(Operands in, const Metas& /*out*/) const {
  return reduction_axes(in[0], reduced_axes(in.ints(1), in[0].rank()), keepdim);
}

Metas ArgReduce::infer(Operands in) const {
  const TensorMeta& x = in[0];
  const size_t index = wrap_axis(axis, x.rank());
  if (!require_at_least(x.sizes[index], 1)) refuse("axis ", axis, " of ", x, " is empty");
  return dense_result(kInt64, reduced_sizes(x.sizes, 1U << index, keepdim));
}

AxisRules ArgReduce::axes(Operands in, const Metas& /*out*/) const {
  return reduction_axes(in[0], 1U << wrap_axis(axis, in[0].rank()), keepdim);
}

Metas CumSum::infer(Operands in) const {
  check_number(in[0]);
  const Ints axes = in.ints(1);
  if (axes.size() != 1) refuse("expected one axis, but got ", axes);
  wrap_axis(axes[0], in[0].rank());
  return dense_result(in[0].dtype, in[0].sizes);
}

AxisRules CumSum::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  AxisRule& summed = rules[wrap_axis(in.ints(1)[0], in[0].rank())];
  summed.kind = AxisRule::Kind::kScanned;
  summed.window.stride = reverse ? -1 : 1;
  return rules;
}

Metas Softmax::infer(Operands in) const {
  check_float(in[0]);
  wrap_axis(axis, in[0].rank());
  return dense_result(in[0].dtype, in[0].sizes);
}

AxisRules Softmax::axes(Operands /*in*/, const Metas& out) const { return mixed_along(axis, out); }

Metas TopK::infer(Operands in) const {
  const TensorMeta& x = in[0];
  check_number(x);
  Shape sizes = x.sizes;
  Dim& size = sizes[wrap_axis(axis, x.rank())];
  const Shape& k = in.values(1);
  if (k.size() != 1 || !require_at_least(k[0], 0) || !require_at_least(size, k[0])) {
    refuse("k must be one number from 0 to ", size, ", but is ", k);
  }
  size = k[0];
  return {TensorMeta::dense(x.dtype, sizes), TensorMeta::dense(kInt64, sizes)};
}

AxisRules TopK::axes(Operands /*in*/, const Metas& out) const { return mixed_along(axis, out); }

}  // namespace revenant::ops
