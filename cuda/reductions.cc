#include "revenant/cuda/ops.h"

namespace revenant::cuda {
namespace {

int64_t count_lines(const View& x, const kernels::Lines& lines) {
  return lines.length == 0 ? 0 : x.numel() / lines.length;
}

}  // namespace

void run(const ops::Reduce& op, const Call& call) {
  const View& x = call.operands[0];
  const View& given = call.operands[1];
  Axes listed(given.present ? given.numel() : 0);
  for (int64_t i = 0; i < std::ssize(listed); ++i) listed[i] = host_integer(given, i);
  const uint32_t axes = op.reduced_axes(listed, std::ssize(x.sizes));
  kernels::Reduce reduce{{}, {}, array_of(call.results[0]), array_of(x), op.kind};
  for (size_t axis = 0; axis < x.rank(); ++axis) {
    add_axis((axes >> axis & 1) != 0 ? reduce.reduced : reduce.kept, x.sizes[axis],
             {x.strides[axis]});
  }
  launch(call.context, reduce.kept.count, reduce);
}

void run(const ops::ArgReduce& op, const Call& call) {
  const View& x = call.operands[0];
  const View& out = call.results[0];
  launch(call.context, out.numel(),
         kernels::ArgReduce{lines_of(x, op.axis), array_of(out), array_of(x), op.largest,
                            op.last_of_equals});
}

void run(const ops::CumSum& op, const Call& call) {
  const View& x = call.operands[0];
  const kernels::Lines lines = lines_of(x, host_integer(call.operands[1], 0));
  launch(call.context, count_lines(x, lines),
         kernels::CumSum{lines, array_of(call.results[0]), array_of(x), op.exclusive, op.reverse});
}

void run(const ops::Softmax& op, const Call& call) {
  const View& x = call.operands[0];
  const kernels::Lines lines = lines_of(x, op.axis);
  launch(call.context, count_lines(x, lines),
         kernels::Softmax{lines, array_of(call.results[0]), array_of(x), op.log});
}

void run(const ops::TopK& op, const Call& call) {
  const View& x = call.operands[0];
  const Views out = call.results;
  launch(call.context, x.numel(),
         kernels::TopK{lines_of(x, op.axis), array_of(out[0]), array_of(out[1]), array_of(x),
                       lines_of(out[0], op.axis).length, op.largest});
}

void run(const ops::LayerNorm& op, const Call& call) {
  const Views in = call.operands;
  const Views out = call.results;
  const std::span<const int64_t> sizes = in[0].sizes;
  const size_t axis = wrap_axis(op.axis, std::ssize(sizes));
  launch(call.context, count_of(sizes.first(axis)),
         kernels::LayerNorm{count_of(sizes.subspan(axis)), walk_over(sizes, in[1], in[2]),
                            array_of(out[0]), array_of(out[1]), array_of(out[2]), array_of(in[0]),
                            array_of(in[1]), array_of(in[2]), op.eps});
}

void run(const ops::Pool& op, const Call& call) {
  const View& x = call.operands[0];
  const View& out = call.results[0];
  kernels::Pool pool{{},
                     array_of(out),
                     array_of(call.results[1]),
                     array_of(x),
                     op.kind == ops::Pool::Kind::kMax,
                     op.count_include_pad,
                     op.indices == ops::Pool::Indices::kColumnMajor};
  const size_t spatial = x.rank() - 2;
  for (size_t i = 0; i < spatial; ++i) {
    kernels::Pool::Axis& axis = pool.axes[3 - spatial + i];
    axis.in = axis.taps = x.sizes[i + 2];
    if (op.kernel.empty()) continue;
    axis.out = out.sizes[i + 2];
    axis.taps = op.kernel[i];
    axis.stride = op.window.stride(i);
    axis.dilation = op.window.dilation(i);
    axis.before = op.pad_before(i, axis.in, axis.out);
    axis.after = op.pad_after(i, axis.in, axis.out);
  }
  launch(call.context, out.numel(), pool);
}

}  // namespace revenant::cuda
