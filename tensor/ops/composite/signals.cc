#include "revenant/tensor/ops/composite/signals.h"

#include <numbers>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tensor/term.h"

namespace revenant::ops {
namespace {

// True for -0 too.
Term has_sign_bit(Term x) { return (x < 0) | (1 / x < 0); }

void check_hop(int64_t hop) {
  if (hop < 1 || hop > INT32_MAX) refuse("the hop must be from 1 to ", INT32_MAX, ", but is ", hop);
}

}  // namespace

Metas Atan2::infer(Operands in) const {
  check_float(in[0]);
  return Binary().infer(in);
}

ValueIds Atan2::decompose(Composer& out, const ValueIds& in) const {
  const Term y{&out, in[0]};
  const Term x{&out, in[1]};
  const Term height = y.apply(UnaryKind::kAbs);
  const Term width = x.apply(UnaryKind::kAbs);
  // Two zeros or two infinities have no quotient.
  const Term slope = equal(height, width).choose(height.apply(UnaryKind::kSign), height / width);
  const Term acute = slope.apply(UnaryKind::kAtan);
  const Term angle = has_sign_bit(x).choose(std::numbers::pi - acute, acute);
  return {has_sign_bit(y).choose(angle.apply(UnaryKind::kNeg), angle).id};
}

Metas OverlapAdd::infer(Operands in) const {
  check_number(in[0]);
  check_rank_at_least(in[0], 2);
  check_hop(hop);
  Shape sizes = in[0].sizes;
  const Dim size = sizes.back();
  sizes.pop_back();
  if (!symbolic::require_at_least(sizes.back(), 1) || !symbolic::require_at_least(size, 1))
    refuse("expected at least one frame of one sample, but got ", in[0]);
  sizes.back() = (sizes.back() - 1) * hop + size;
  return dense_result(in[0].dtype, std::move(sizes));
}

// Each frame is cut into parts of one hop. Part p of all frames makes a row, which must be added p
// hops late. Rows that are padded, and then read as if each were one hop shorter, are shifted so.
ValueIds OverlapAdd::decompose(Composer& out, const ValueIds& in) const {
  check_hop(hop);
  const Term x{&out, in[0]};
  const Term batch = x.sizes(0, -2);
  const Term frames = x.size(-2);
  const Term size = x.size(-1);
  const Term parts = (size + (hop - 1)) / hop;
  const Term hops = frames + parts - 1;
  const Term rows = x.pad(-1, 0, parts * hop - size, 0)
                        .reshape({batch, frames, parts, hop})
                        .move_axis(-2, -3)
                        .pad(-2, 0, parts, 0);
  const Term shifted = rows.reshape({batch, rows.count(-3)})
                           .slice(-1, 0, parts * hops * hop)
                           .reshape({batch, parts, hops * hop});
  return {shifted.reduce(ReduceKind::kSum, {-2}).slice(-1, 0, (frames - 1) * hop + size).id};
}

}  // namespace revenant::ops
