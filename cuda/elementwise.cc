#include "revenant/cuda/ops.h"

namespace revenant::cuda {

void run(const ops::Cast& /*op*/, const Call& call) {
  copy_view(call.context, call.results[0], call.operands[0]);
}

void run(const ops::BitCast& op, const Call& call) {
  View bits = call.operands[0];
  bits.dtype = op.dtype;
  copy_view(call.context, call.results[0], bits);
}

void run(const ops::Unary& op, const Call& call) {
  const View& out = call.results[0];
  const View& x = call.operands[0];
  launch(
      call.context, out.numel(),
      kernels::Unary{
          walk_over(out.sizes, out, x), array_of(out), array_of(x), {op.kind, op.alpha, op.beta}});
}

void run(const ops::Binary& op, const Call& call) {
  const View& out = call.results[0];
  const View& a = call.operands[0];
  const View& b = call.operands[1];
  launch(call.context, out.numel(),
         kernels::Binary{walk_over(out.sizes, out, a, b), array_of(out), array_of(a), array_of(b),
                         op.kind, op.is_comparison(),
                         op.may_divide_by_zero(a.dtype) ? call.queue.watch_for_fault() : nullptr});
}

void run(const ops::Where& /*op*/, const Call& call) {
  const View& out = call.results[0];
  const Views in = call.operands;
  launch(call.context, out.numel(),
         kernels::Where{walk_over(out.sizes, out, in[0], in[1], in[2]), array_of(out),
                        array_of(in[0]), array_of(in[1]), array_of(in[2])});
}

void run(const ops::Arange& /*op*/, const Call& call) {
  const View& out = call.results[0];
  launch(call.context, out.numel(),
         kernels::Arange{array_of(out), host_integer(call.operands[0], 0),
                         host_integer(call.operands[2], 0)});
}

void run(const ops::BatchNorm& op, const Call& call) {
  const Views in = call.operands;
  launch(call.context, in[0].numel(),
         kernels::BatchNorm{lines_of(in[0], 1), array_of(call.results[0]), array_of(in[0]),
                            array_of(in[1]), array_of(in[2]), array_of(in[3]), array_of(in[4]),
                            op.eps});
}

}  // namespace revenant::cuda
