// The CPU's kernel for each op that needs one. Which strides each takes is in backend.cc.
#pragma once

#include <memory>

#include "revenant/base/linking.h"
#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/list.h"
#include "revenant/tensor/ops/narrow_products.h"
#include "revenant/tensor/plan_ops/conv_chain.h"
#include "revenant/tensor/plan_ops/embedded_recurrent.h"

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
KernelPtr prepare_in_float64(const ops::Recurrent& op, const KernelRequest& request);

// These ops also have decompositions.
KernelPtr prepare(const ops::Dft& op, const KernelRequest& request);
// For one weight matrix, and one zero point for all rows.
KernelPtr prepare(const ops::QuantizedMatMul& op, const KernelRequest& request);

// Only plans make these. Each x may have any strides but along its last axis, which must be dense.
KernelPtr prepare(const ops::NarrowProducts& op, const KernelRequest& request);
// All but the weights and the bias may have any strides.
KernelPtr prepare(const ops::ConvChain& op, const KernelRequest& request);
KernelPtr prepare(const ops::EmbeddedRecurrent& op, const KernelRequest& request);

template <typename Struct>
inline constexpr KernelPtr (*kPreparer)(const Struct&, const KernelRequest&) = &prepare;

[[noreturn]] void refuse_unlinked(std::string_view op);

// For the kernels that a program may lack; see linking.h.
template <typename Struct, auto kPrepare = kPreparer<Struct>>
KernelPtr prepare_linked(const Struct& op, const KernelRequest& request) {
  const auto prepare_op = if_linked<kPrepare>();
  if (prepare_op == nullptr) refuse_unlinked(Struct::kName);
  return prepare_op(op, request);
}

}  // namespace revenant::cpu
