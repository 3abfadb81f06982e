// The CPU's kernel for each op that needs one. Which strides each takes is in backend.cc.
#pragma once

#include <memory>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::cpu {

using KernelPtr = std::unique_ptr<Kernel>;

KernelPtr prepare(const ops::Arange& op, const KernelRequest& request);
KernelPtr prepare(const ops::Cast& op, const KernelRequest& request);
KernelPtr prepare(const ops::BitCast& op, const KernelRequest& request);
KernelPtr prepare(const ops::Unary& op, const KernelRequest& request);
KernelPtr prepare(const ops::Binary& op, const KernelRequest& request);
KernelPtr prepare(const ops::Where& op, const KernelRequest& request);
KernelPtr prepare(const ops::Fused& op, const KernelRequest& request);
KernelPtr prepare(const ops::Reduce& op, const KernelRequest& request);
KernelPtr prepare(const ops::ArgReduce& op, const KernelRequest& request);
KernelPtr prepare(const ops::CumSum& op, const KernelRequest& request);
KernelPtr prepare(const ops::Softmax& op, const KernelRequest& request);
KernelPtr prepare(const ops::TopK& op, const KernelRequest& request);
KernelPtr prepare(const ops::Gather& op, const KernelRequest& request);
KernelPtr prepare(const ops::GatherElements& op, const KernelRequest& request);
KernelPtr prepare(const ops::GatherND& op, const KernelRequest& request);
KernelPtr prepare(const ops::ScatterElements& op, const KernelRequest& request);
KernelPtr prepare(const ops::ScatterND& op, const KernelRequest& request);
KernelPtr prepare(const ops::MatMul& op, const KernelRequest& request);
KernelPtr prepare(const ops::Linear& op, const KernelRequest& request);
KernelPtr prepare(const ops::Conv& op, const KernelRequest& request);
KernelPtr prepare(const ops::ConvTranspose& op, const KernelRequest& request);
KernelPtr prepare(const ops::Pool& op, const KernelRequest& request);
KernelPtr prepare(const ops::LayerNorm& op, const KernelRequest& request);
KernelPtr prepare(const ops::BatchNorm& op, const KernelRequest& request);
KernelPtr prepare(const ops::Recurrent& op, const KernelRequest& request);

// These ops also have decompositions.
KernelPtr prepare(const ops::Dft& op, const KernelRequest& request);
// For one weight matrix, and one zero point for all rows.
KernelPtr prepare(const ops::QuantizedMatMul& op, const KernelRequest& request);

}  // namespace revenant::cpu
