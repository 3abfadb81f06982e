// Matrix products through cuBLAS.
#pragma once

#include "revenant/cuda/context.h"
#include "revenant/tensor/dtype.h"

namespace revenant::cuda {

// Matrices whose rows lie `leading` elements apart; or whose columns do, if `transposed`.
struct Matrices {
  void* data;
  int64_t leading;
  bool transposed = false;
  int64_t batch_stride = 0;
};

// out [rows, columns] = a [rows, depth] times b [depth, columns], `batch` times. No size is zero.
struct Product {
  DType dtype;
  bool tf32;
  int64_t rows, columns, depth;
  Matrices a, b;
  void* out;
  int64_t out_leading = columns;
  int64_t batch = 1;  // The results follow one another.
};

void multiply(Context& context, const Product& product);

// 0 and 1 as the float or double that cuBLAS and cuDNN scale by.
const void* zero_of(DType dtype);
const void* one_of(DType dtype);

}  // namespace revenant::cuda
