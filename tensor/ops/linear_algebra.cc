#include "revenant/tensor/ops/linear_algebra.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

Shape batch_sizes(const TensorMeta& meta) {
  return {meta.sizes.begin(), meta.sizes.end() - std::min<int64_t>(meta.rank(), 2)};
}

}  // namespace

Metas MatMul::infer(Operands in) const {
  const TensorMeta& a = in[0];
  const TensorMeta& b = in[1];
  check_same_dtype(a, b);
  check_dtype(a, [](const internal::DTypeInfo& info) { return info.is_signed; });
  check_rank_at_least(a, 1);
  check_rank_at_least(b, 1);
  const Dim& rows = b.sizes[b.rank() > 1 ? b.sizes.size() - 2 : 0];
  if (!symbolic::require_equal(a.sizes.back(), rows)) {
    refuse(a, " has ", a.sizes.back(), " columns, but ", b, " has ", rows, " rows");
  }
  Shape sizes = broadcast_shapes(batch_sizes(a), batch_sizes(b));
  if (a.rank() > 1) sizes.push_back(a.sizes[a.sizes.size() - 2]);
  if (b.rank() > 1) sizes.push_back(b.sizes.back());
  return dense_result(a.dtype, std::move(sizes));
}

double MatMul::flops(Operands in, const Metas& out) const {
  return 2 * element_count(out[0]) * static_cast<double>(in[0].sizes.back().value());
}

AxisRules MatMul::axes(Operands in, const Metas& out) const {
  const size_t a_rank = in[0].sizes.size();
  const size_t b_rank = in[1].sizes.size();
  const size_t batch_rank = std::max(batch_sizes(in[0]).size(), batch_sizes(in[1]).size());
  AxisRules rules;
  for (size_t to = 0; to < batch_rank; ++to) {
    rules.push_back({AxisRule::Kind::kIndependent, {}, {{0, to}}});
    for (const size_t operand : {0, 1}) {
      const size_t added = batch_rank - batch_sizes(in[operand]).size();
      if (to >= added)
        tie_unless_broadcast(rules.back(), in, {operand, to - added}, out[0].sizes[to]);
    }
  }
  if (a_rank > 1) rules.push_back(independent_axis(a_rank - 2, batch_rank));
  if (b_rank > 1) {
    rules.push_back(
        {AxisRule::Kind::kIndependent, {{1, b_rank - 1}}, {{0, out[0].sizes.size() - 1}}});
  }
  rules.push_back({AxisRule::Kind::kMixed, {{0, a_rank - 1}, {1, b_rank > 1 ? b_rank - 2 : 0}}});
  return rules;
}

Metas Linear::infer(Operands in) const {
  const TensorMeta& x = in[0];
  const TensorMeta& weight = in[1];
  check_float(x);
  check_same_dtype(x, weight);
  check_rank_at_least(x, 1);
  if (weight.rank() != 2) refuse("the weight must be a matrix, but is ", weight);
  if (!symbolic::require_equal(x.sizes.back(), weight.sizes[1])) {
    refuse("input has ", x.sizes.back(), " features, but in_features is ", weight.sizes[1],
           " (input is ", x, ")");
  }
  check_optional(in, 2, "the bias", x, {weight.sizes[0]});
  Shape sizes = x.sizes;
  sizes.back() = weight.sizes[0];
  return dense_result(x.dtype, std::move(sizes));
}

double Linear::flops(Operands in, const Metas& out) const {
  return 2 * element_count(out[0]) * static_cast<double>(in[0].sizes.back().value());
}

AxisRules Linear::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  const size_t features = rules.size() - 1;
  rules[features].operands = {{1, 0}};
  if (in.has(2)) rules[features].operands.push_back({2, 0});
  rules.push_back({AxisRule::Kind::kMixed, {{0, features}, {1, 1}}});
  return rules;
}

}  // namespace revenant::ops
