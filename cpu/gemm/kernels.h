#pragma once

#include <cstdint>

#include "revenant/cpu/gemm/gemm.h"

namespace revenant::cpu {

struct RowShape {
  int64_t depth;
  int64_t columns;
  int64_t column_stride;
  GemmActivation activation;
};

// The float32 kernels of one Highway target.
struct GemmKernels {
  int64_t lanes;
  // Interleaves `lanes` columns into one strip. A null column stands for zeros.
  void (*pack_strip)(const float* const* columns, int64_t rows, int64_t row_stride, float* strip);
  void (*multiply_packed)(const MatrixView<float>& a, const PackedView& b,
                          const GemmOutput<float>& c);
  void (*multiply_unpacked)(const MatrixView<float>& a, const MatrixView<float>& b,
                            const GemmOutput<float>& c);
  // One contiguous row of A times contiguous columns, with no addend. It has no set-up to repay.
  void (*multiply_row)(const float* a, const float* b, const RowShape& shape, const float* bias,
                       float* c);
};

// The kernels of the best target that this CPU supports.
const GemmKernels& gemm_kernels();
// The same for weights that are packed as bfloat16 or int8. Reach it through if_linked().
const GemmKernels& small_weight_kernels();

}  // namespace revenant::cpu
