#include "revenant/tensor/ops/linear_algebra.h"

#include <algorithm>

#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tensor/text.h"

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
  if (element_size(a.dtype) < 4) refuse("expected float32, float64, int64 or int32, but got ", a);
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

}  // namespace revenant::ops
