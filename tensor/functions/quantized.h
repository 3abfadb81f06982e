// Quantised numbers: int8 or uint8 elements q, which stand for (q - zero_point) * scale.
#pragma once

#include <cstdint>

#include "revenant/tensor/tensor.h"

namespace revenant {

// `scale` is float32, and `zero_point` has the quantised dtype. Each has one element, or one for
// each place along `axis`.
Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis = 0);
Tensor dequantize(const Tensor& q, const Tensor& scale, const Tensor& zero_point = {},
                  int64_t axis = 0);

// linear() with a quantised weight, whose scale and zero point may vary by output. The float32
// input is quantised to the range that it has at each call, and the product is of integers.
Tensor quantized_linear(const Tensor& x, const Tensor& weight, const Tensor& scale,
                        const Tensor& zero_point = {}, const Tensor& bias = {});

}  // namespace revenant
