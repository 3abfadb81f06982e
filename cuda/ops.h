// How each op that needs a kernel is queued on the device. Sizes are read at every call.
#pragma once

#include "revenant/cuda/call.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::cuda {

// These take any strides.
void run(const ops::Cast& op, const Call& call);
void run(const ops::Unary& op, const Call& call);
void run(const ops::Binary& op, const Call& call);
void run(const ops::Where& op, const Call& call);
void run(const ops::Fused& op, const Call& call);

// These take any strides in their operands.
void run(const ops::Reduce& op, const Call& call);
void run(const ops::MatMul& op, const Call& call);

// These take contiguous tensors.
void run(const ops::Arange& op, const Call& call);
void run(const ops::BitCast& op, const Call& call);
void run(const ops::ArgReduce& op, const Call& call);
void run(const ops::CumSum& op, const Call& call);
void run(const ops::Softmax& op, const Call& call);
void run(const ops::TopK& op, const Call& call);
void run(const ops::Gather& op, const Call& call);
void run(const ops::GatherElements& op, const Call& call);
void run(const ops::GatherND& op, const Call& call);
void run(const ops::ScatterElements& op, const Call& call);
void run(const ops::ScatterND& op, const Call& call);
void run(const ops::Linear& op, const Call& call);
void run(const ops::Conv& op, const Call& call);
void run(const ops::ConvTranspose& op, const Call& call);
void run(const ops::Pool& op, const Call& call);
void run(const ops::LayerNorm& op, const Call& call);
void run(const ops::BatchNorm& op, const Call& call);

// The scratch memory that a call of up to the requested sizes takes.
size_t scratch_for(const ops::MatMul& op, const KernelRequest& request);
size_t scratch_for(const ops::Conv& op, const KernelRequest& request);
size_t scratch_for(const ops::ConvTranspose& op, const KernelRequest& request);

// Adds operand 2, if it is present, along the axis of the result that is `from_end` before its
// last. Then applies the call's activation.
void finish_result(const Call& call, size_t from_end);

}  // namespace revenant::cuda
