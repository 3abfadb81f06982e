#include "revenant/tensor/ops/normalization.h"

#include <algorithm>
#include <array>

#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"

namespace revenant::ops {

Metas LayerNorm::infer(Operands in) const {
  const TensorMeta& x = in[0];
  check_float(x);
  const auto first = static_cast<int64_t>(wrap_axis(axis, x.rank()));
  for (size_t i = 1; i < in.size(); ++i) {
    if (!in.has(i)) continue;
    check_same_dtype(x, in[i]);
    broadcast_to(in[i], x.sizes);
  }
  Metas results = dense_result(x.dtype, x.sizes);
  if (statistics) {
    Shape sizes = x.sizes;
    std::fill(sizes.begin() + first, sizes.end(), 1);
    results.resize(3, TensorMeta::dense(x.dtype, sizes));
  }
  return results;
}

AxisRules LayerNorm::axes(Operands in, const Metas& out) const {
  AxisRules rules = broadcast_axes(in, out);
  for (size_t index = wrap_axis(axis, in[0].rank()); index < rules.size(); ++index)
    rules[index].kind = AxisRule::Kind::kMixed;
  return rules;
}

Metas BatchNorm::infer(Operands in) const {
  constexpr std::array<std::string_view, 4> kNames = {"the weight", "the bias", "the mean",
                                                      "the variance"};
  const TensorMeta& x = in[0];
  check_float(x);
  check_rank_at_least(x, 2);
  for (size_t i = 0; i < kNames.size(); ++i) check_optional(in, i + 1, kNames[i], x, {x.sizes[1]});
  return dense_result(x.dtype, x.sizes);
}

AxisRules BatchNorm::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (size_t i = 1; i < in.size(); ++i) {
    if (in.has(i)) rules[1].operands.push_back({i, 0});
  }
  return rules;
}

}  // namespace revenant::ops
