#include "revenant/cpu/gemm/gemm.h"

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "revenant/cpu/gemm/kernels.h"

namespace revenant::cpu {
namespace {

double activate(GemmActivation activation, double x) {
  switch (activation) {
    case GemmActivation::kRelu:
      return x < 0 ? 0 : x;
    case GemmActivation::kSigmoid:
      return 1 / (1 + std::exp(-x));
    case GemmActivation::kTanh:
      return std::tanh(x);
    case GemmActivation::kNone:
      break;
  }
  return x;
}

constexpr int64_t kPlainColumns = 8;

// Up to kPlainColumns results of one row. Sum is unsigned for integers, so that it may wrap.
template <typename Sum, typename T>
void multiply_row(const MatrixView<T>& a, const MatrixView<T>& b, const GemmOutput<T>& c) {
  const T* columns[kPlainColumns];
  for (int64_t j = 0; j < kPlainColumns; ++j) {
    columns[j] = b.data + std::min(j, b.columns - 1) * b.column_stride;
  }
  Sum sums[kPlainColumns] = {};
  for (int64_t k = 0; k < a.columns; ++k) {
    const auto value = static_cast<Sum>(a.data[k * a.column_stride]);
#pragma GCC unroll 8
    for (int64_t j = 0; j < kPlainColumns; ++j) {
      sums[j] += value * static_cast<Sum>(columns[j][k * b.row_stride]);
    }
  }
  for (int64_t j = 0; j < b.columns; ++j) {
    if (c.bias) sums[j] += static_cast<Sum>(c.bias[j]);
    if (c.addend) sums[j] += static_cast<Sum>(c.addend[j]);
    if constexpr (std::is_floating_point_v<T>) sums[j] = activate(c.activation, sums[j]);
    c.data[j] = static_cast<T>(sums[j]);
  }
}

template <typename Sum, typename T>
void multiply_plainly(const MatrixView<T>& a, const MatrixView<T>& b, const GemmOutput<T>& c) {
  for (int64_t j = 0; j < b.columns; j += kPlainColumns) {
    const MatrixView<T> columns = b.column_range(j, std::min(kPlainColumns, b.columns - j));
    for (int64_t i = 0; i < a.rows; ++i)
      multiply_row<Sum>(a.row_range(i, 1), columns, c.from(i, j));
  }
}

}  // namespace

void gemm(const MatrixView<float>& a, const PackedView& b, const GemmOutput<float>& c) {
  b.kernels->multiply_packed(a, b, c);
}

void gemm(const MatrixView<float>& a, const MatrixView<float>& b, const GemmOutput<float>& c) {
  gemm_kernels().multiply_unpacked(a, b, c);
}

void gemm(const MatrixView<double>& a, const MatrixView<double>& b, const GemmOutput<double>& c) {
  multiply_plainly<double>(a, b, c);
}

void gemm(const MatrixView<int32_t>& a, const MatrixView<int32_t>& b,
          const GemmOutput<int32_t>& c) {
  multiply_plainly<uint32_t>(a, b, c);
}

void gemm(const MatrixView<int64_t>& a, const MatrixView<int64_t>& b,
          const GemmOutput<int64_t>& c) {
  multiply_plainly<uint64_t>(a, b, c);
}

}  // namespace revenant::cpu
