#include "revenant/cuda/gemm.h"

namespace revenant::cuda {
namespace {

template <int kValue>
const void* constant(DType dtype) {
  static constexpr float kFloat = kValue;
  static constexpr double kDouble = kValue;
  return dtype == kFloat64 ? static_cast<const void*>(&kDouble) : &kFloat;
}

cublasOperation_t operation(const Matrices& matrices) {
  return matrices.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

}  // namespace

const void* zero_of(DType dtype) { return constant<0>(dtype); }
const void* one_of(DType dtype) { return constant<1>(dtype); }

// cuBLAS is column-major, so it sees every matrix transposed, and computes b times a.
void multiply(Context& context, const Product& product) {
  const Matrices& a = product.a;
  const Matrices& b = product.b;
  const bool is_double = product.dtype == kFloat64;
  const cudaDataType type = is_double ? CUDA_R_64F : CUDA_R_32F;
  const cublasComputeType_t single =
      product.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  blas_api().cublasGemmStridedBatchedEx_64(
      context.blas(), operation(b), operation(a), product.columns, product.rows, product.depth,
      one_of(product.dtype), b.data, type, b.leading, b.batch_stride, a.data, type, a.leading,
      a.batch_stride, zero_of(product.dtype), product.out, type, product.out_leading,
      product.rows * product.out_leading, product.batch, is_double ? CUBLAS_COMPUTE_64F : single,
      CUBLAS_GEMM_DEFAULT);
}

}  // namespace revenant::cuda
