// The strided copy, which also converts.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

// Stores a double or an int64_t as any dtype, rounding once.
template <typename T>
REVENANT_DEVICE void store_converted(const Array& out, int64_t index, T value) {
  if (out.dtype == DType::kFloat32) return store(out, index, static_cast<float>(value));
  if (out.dtype == DType::kFloat64) return store(out, index, static_cast<double>(value));
  if (out.dtype == DType::kFloat16)
    return write(out.data, index, __double2half(static_cast<double>(value)));
  if constexpr (kIsFloat<T>) {
    if (out.dtype == DType::kBFloat16) return write(out.data, index, __double2bfloat16(value));
    store(out, index, saturate(value, out));
  } else {
    if (out.dtype == DType::kBFloat16) return write(out.data, index, __ll2bfloat16_rn(value));
    store(out, index, value);
  }
}

REVENANT_DEVICE void run(const Cast& op, int64_t item) {
  const auto [to, from] = locate(op.walk, item).in;
  if (op.out.dtype == op.x.dtype) return move(op.out, to, op.x, from);
  double value = 0;
  switch (op.x.dtype) {
    case DType::kFloat32:
      value = load<float>(op.x, from);
      break;
    case DType::kFloat64:
      value = load<double>(op.x, from);
      break;
    case DType::kFloat16:
      value = __half2float(read<__half>(op.x.data, from));
      break;
    case DType::kBFloat16:
      value = __bfloat162float(read<__nv_bfloat16>(op.x.data, from));
      break;
    default:
      return store_converted(op.out, to, load<int64_t>(op.x, from));
  }
  store_converted(op.out, to, value);
}

}  // namespace revenant::cuda::kernels
