#pragma once

#include <cstdint>

#include "revenant/tensor/cpu/gemm/gemm.h"

namespace revenant::cpu {

// The float32 kernels of one Highway target.
struct GemmKernels {
  int64_t lanes;
  // Copies `b` into strips of `lanes` columns, `strip_stride` floats apart, padded with zeros.
  void (*pack_strips)(const MatrixView<float>& b, float* strips, int64_t strip_stride);
  void (*multiply_packed)(const MatrixView<float>& a, const PackedView& b,
                          const GemmOutput<float>& c);
  void (*multiply_unpacked)(const MatrixView<float>& a, const MatrixView<float>& b,
                            const GemmOutput<float>& c);
};

// The kernels of the best target that this CPU supports.
const GemmKernels& gemm_kernels();

}  // namespace revenant::cpu
