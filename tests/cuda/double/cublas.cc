#include <cublas_v2.h>

#include "revenant/tests/cuda/double/machine.h"

struct cublasContext : revenant::cuda::testing::Handle {
  void* workspace = nullptr;  // Null for its own.
};

namespace revenant::cuda::testing {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;

// Column-major matrices of [rows, columns] after their operation.
struct Factor {
  Floats elements;
  cublasOperation_t operation;
  int64_t rows, columns, leading, stride;

  bool is_valid() const {
    return stride >= 0 && leading >= (operation == CUBLAS_OP_N ? rows : columns);
  }
  double at(int64_t batch, int64_t row, int64_t column) const {
    return elements[batch * stride +
                    (operation == CUBLAS_OP_N ? column * leading + row : row * leading + column)];
  }
};

double dot(const Factor& a, const Factor& b, int64_t batch, int64_t row, int64_t column) {
  double sum = 0;
  for (int64_t i = 0; i < a.columns; ++i) sum += a.at(batch, row, i) * b.at(batch, i, column);
  return sum;
}

}  // namespace

extern "C" {

const char* cublasGetStatusString(cublasStatus_t /*status*/) { return "the double refused"; }

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  return serve(__func__, kInvalid, [&] { create(handle); });
}

cublasStatus_t cublasDestroy_v2(cublasHandle_t handle) {
  return serve(__func__, kInvalid, [&] { destroy(handle); });
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  return serve(__func__, kInvalid, [&] {
    handle->stream = stream;
    handle->workspace = nullptr;
  });
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t /*bytes*/) {
  return serve(__func__, kInvalid, [&] { handle->workspace = workspace; });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batches, cublasComputeType_t compute, cublasGemmAlgo_t /*algorithm*/) {
  return serve(__func__, kInvalid, [&] {
    const bool is_double = compute == CUBLAS_COMPUTE_64F;
    const Factor left{{a, is_double}, transa, m, k, lda, a_stride};
    const Factor right{{b, is_double}, transb, k, n, ldb, b_stride};
    require(a_type == (is_double ? CUDA_R_64F : CUDA_R_32F) && b_type == a_type && c_type == a_type,
            "the types match the compute type");
    require(m > 0 && n > 0 && k > 0 && batches > 0, "no size is zero");
    require(left.is_valid() && right.is_valid() && ldc >= m, "a leading dimension holds a column");
    require(batches == 1 || c_stride >= ldc * (n - 1) + m, "the results do not overlap");
    require_plain_scaling(alpha, beta, is_double);
    require(!capture() || handle->workspace != nullptr,
            "a captured product has a workspace that its handle's other work does not use");
    handle->queue([=, workspace = handle->workspace] {
      if (workspace != nullptr) kernels::host_address(workspace, 0, 1, true);
      if (compute == CUBLAS_COMPUTE_32F_FAST_TF32) ++control().calls["tf32"];
      for (int64_t batch = 0; batch < batches; ++batch) {
        for (int64_t i = 0; i < m * n; ++i) {
          Floats{c, is_double}.set(batch * c_stride + i / m * ldc + i % m,
                                   dot(left, right, batch, i % m, i / m));
        }
      }
    });
  });
}

}  // extern "C"

}  // namespace revenant::cuda::testing
