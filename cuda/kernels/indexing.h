// Gathers and scatters. An index out of range is reported, and never followed.
#pragma once

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

// Adds to `offset` the place that the indices from `first` on choose. False if one is out of range.
REVENANT_DEVICE bool look_up(const Lookup& lookup, int64_t first, int64_t& offset) {
  for (int i = 0; i < lookup.depth; ++i) {
    const int64_t index = load<int64_t>(lookup.indices, first + i);
    const int64_t size = lookup.sizes[i];
    const int64_t least = lookup.refuse_negative ? 0 : -size;
    if (index < least || index >= size) {
      report(lookup.fault, {Fault::kIndex, lookup.first_axis + i, index, least, size});
      return false;
    }
    offset += (index < 0 ? index + size : index) * lookup.strides[i];
  }
  return true;
}

REVENANT_DEVICE void run(const Gather& op, int64_t item) {
  auto [from, first_index] = locate(op.walk, item).in;
  if (look_up(op.lookup, first_index, from)) return move(op.out, item, op.x, from);
  store_bits(op.out, item, 0);
}

REVENANT_DEVICE void update(const Scatter& op, int64_t to, int64_t from) {
  using Reduction = Scatter::Reduction;
  if (op.reduction == Reduction::kReplace) return move(op.out, to, op.updates, from);
  with_number(op.out, [&]<typename T>(T) {
    const T a = load<T>(op.out, to);
    const T b = load<T>(op.updates, from);
    T result = op.reduction == Reduction::kAdd ? plus(a, b) : times(a, b);
    if (op.reduction == Reduction::kMax) result = larger(a, b);
    if (op.reduction == Reduction::kMin) result = smaller(a, b);
    store(op.out, to, result);
  });
}

REVENANT_DEVICE void run(const Scatter& op, int64_t item) {
  const Offsets<3> first = locate(op.apart, item);
  for (int64_t i = 0; i < op.in_order.count; ++i) {
    const Offsets<3> at = locate(op.in_order, i);
    int64_t to = first.in[0];
    if (look_up(op.lookup, first.in[1] + at.in[1], to)) update(op, to, first.in[2] + at.in[2]);
  }
}

}  // namespace revenant::cuda::kernels
