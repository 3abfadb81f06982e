#include "revenant/tensor/ops/sizes.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"

namespace revenant::ops {

Metas Sizes::infer(Operands /*in*/) const {
  Metas results = dense_result(kInt64, {values.size()});
  results[0].values = values;
  return results;
}

Metas ShapeOf::infer(Operands in) const {
  const int64_t rank = in[0].rank();
  const auto position = [&](int64_t bound) {
    return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
  };
  const auto first = in[0].sizes.begin();
  return Sizes{{first + position(start), first + std::max(position(start), position(end))}}.infer(
      in);
}

Metas Arange::infer(Operands in) const {
  for (size_t i = 0; i < 3; ++i) {
    if (in.values(i).size() != 1) refuse("each bound must have one element, but one is ", in[i]);
  }
  const Dim& start = in.values(0)[0];
  const int64_t step = in.ints(2)[0];
  if (step == 0) refuse("the step is zero");
  return dense_result(kInt64, {max(-((start - in.values(1)[0]) / step), 0)});
}

}  // namespace revenant::ops
