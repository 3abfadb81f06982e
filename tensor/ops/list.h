// The ops that backends and exporters must know. Those that decompose at any size are in
// composite/.
#pragma once

#include <span>

#include "revenant/tensor/kernel.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/fourier.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/normalization.h"
#include "revenant/tensor/ops/quantized.h"
#include "revenant/tensor/ops/recurrent.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/resize.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::ops {

using All = List<Identity, Reshape, Flatten, Permute, MoveAxis, Slice, Expand, Squeeze, Unsqueeze,
                 Split, Unfold, Copy, Assign, Full, Concat, SliceScatter, Tile, Pad, Sizes, ShapeOf,
                 Arange, Cast, BitCast, Unary, Binary, Where, Fused, Reduce, ArgReduce, CumSum,
                 Softmax, TopK, Gather, GatherElements, GatherND, ScatterElements, ScatterND,
                 MatMul, Linear, Conv, ConvTranspose, Pool, LayerNorm, BatchNorm, Recurrent, Dft,
                 Resize, Quantize, Dequantize, DynamicQuantize, QuantizedMatMul, QuantizedConv>;

// The type of every op that a file may name, those that decompose included.
std::span<const OpType* const> all_types();
// The one of these that has this name, if link_in() has been given it; else null.
const OpType* linked_type(std::string_view name);

template <typename T>
concept NeedsKernel = !T::kSignature.is_view && !T::kSignature.is_meta_only &&
                      !requires { &T::moves; } && !requires { &T::decompose_at; };

// Calls `visitor` with the op's struct, if it is one that needs a kernel. A backend whose visitor
// lacks an overload does not compile.
template <typename Visitor, typename... Structs>
void visit_kernel_op(const Op& op, const Visitor& visitor, List<Structs...> /*list*/) {
  const auto try_struct = [&]<typename T>(const T* found) {
    if constexpr (NeedsKernel<T>) {
      if (found != nullptr) visitor(*found);
    }
  };
  (try_struct(op.as<Structs>()), ...);
}

}  // namespace revenant::ops
