#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

// For indices that choose along `depth` axes of x, from `first_axis` on.
kernels::Lookup lookup_of(const Call& call, size_t first_axis, size_t depth) {
  const View& x = call.operands[0];
  kernels::Lookup lookup{.indices = array_of(call.operands[1]),
                         .first_axis = static_cast<int>(first_axis),
                         .depth = static_cast<int>(depth),
                         .fault = call.queue.watch_for_fault()};
  std::ranges::copy(x.sizes.subspan(first_axis, depth), lookup.sizes);
  std::ranges::copy(x.strides.subspan(first_axis, depth), lookup.strides);
  return lookup;
}

size_t axis_of(const Call& call, int64_t axis) {
  return wrap_axis(axis, std::ssize(call.operands[0].sizes));
}

void gather(const Call& call, const kernels::Walk<2>& walk, const kernels::Lookup& lookup) {
  launch(call.context, walk.count,
         kernels::Gather{walk, lookup, array_of(call.results[0]), array_of(call.operands[0])});
}

void scatter(const Call& call, ops::ScatterReduction reduction, const kernels::Walk<3>& apart,
             const kernels::Walk<3>& in_order, const kernels::Lookup& lookup) {
  const View& out = call.results[0];
  call.context.copy(out.data, call.operands[0].data, bytes_of(out));
  launch(call.context, apart.count,
         kernels::Scatter{apart, in_order, lookup, array_of(out), array_of(call.operands[2]),
                          reduction});
}

}  // namespace

void run(const ops::Gather& op, const Call& call) {
  const View& x = call.operands[0];
  const size_t axis = axis_of(call, op.axis);
  const kernels::Lines lines = lines_of(x, op.axis);
  kernels::Walk<2> walk;
  add_axis(walk, count_of(x.sizes.first(axis)), {lines.length * lines.inner, 0});
  add_axis(walk, call.operands[1].numel(), {0, 1});
  add_axis(walk, lines.inner, {1, 0});
  kernels::Lookup lookup = lookup_of(call, axis, 1);
  lookup.refuse_negative = op.refuse_negative;
  gather(call, walk, lookup);
}

void run(const ops::GatherElements& op, const Call& call) {
  const View& indices = call.operands[1];
  const size_t axis = axis_of(call, op.axis);
  kernels::Walk<2> walk;
  for (size_t i = 0; i < indices.rank(); ++i) {
    add_axis(walk, indices.sizes[i],
             {i == axis ? 0 : call.operands[0].strides[i], indices.strides[i]});
  }
  gather(call, walk, lookup_of(call, axis, 1));
}

void run(const ops::GatherND& op, const Call& call) {
  const std::span<const int64_t> sizes = call.operands[0].sizes;
  const View& indices = call.operands[1];
  const auto batch_axes = static_cast<size_t>(op.batch_dims);
  const int64_t depth = indices.sizes.back();
  const int64_t rows = count_of(indices.sizes.first(indices.rank() - 1).subspan(batch_axes));
  kernels::Walk<2> walk;
  add_axis(walk, count_of(sizes.first(batch_axes)),
           {count_of(sizes.subspan(batch_axes)), rows * depth});
  add_axis(walk, rows, {0, depth});
  add_axis(walk, count_of(sizes.subspan(batch_axes + depth)), {1, 0});
  gather(call, walk, lookup_of(call, batch_axes, depth));
}

void run(const ops::ScatterElements& op, const Call& call) {
  const View& indices = call.operands[1];
  const size_t axis = axis_of(call, op.axis);
  kernels::Walk<3> apart;
  kernels::Walk<3> in_order;
  for (size_t i = 0; i < indices.rank(); ++i) {
    add_axis(i == axis ? in_order : apart, indices.sizes[i],
             {call.operands[0].strides[i], indices.strides[i], call.operands[2].strides[i]});
  }
  scatter(call, op.reduction, apart, in_order, lookup_of(call, axis, 1));
}

void run(const ops::ScatterND& op, const Call& call) {
  const View& indices = call.operands[1];
  const int64_t depth = indices.sizes.back();
  const int64_t slice = count_of(call.operands[0].sizes.subspan(depth));
  kernels::Walk<3> apart;
  add_axis(apart, slice, {1, 0, 1});
  kernels::Walk<3> in_order;
  add_axis(in_order, count_of(indices.sizes.first(indices.rank() - 1)), {0, depth, slice});
  scatter(call, op.reduction, apart, in_order, lookup_of(call, 0, depth));
}

}  // namespace revenant::cuda
