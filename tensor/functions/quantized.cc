#include "revenant/tensor/functions/quantized.h"

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/shaping.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/quantized.h"

namespace revenant {

Tensor quantize(const Tensor& x, const Tensor& scale, const Tensor& zero_point, int64_t axis) {
  return call(linked(ops::Quantize{zero_point.dtype(), axis}), {x, scale, zero_point});
}

Tensor dequantize(const Tensor& q, const Tensor& scale, const Tensor& zero_point, int64_t axis) {
  return call(linked(ops::Dequantize{axis}), {q, scale, zero_point});
}

Tensor quantized_linear(const Tensor& x, const Tensor& weight, const Tensor& scale,
                        const Tensor& zero_point, const Tensor& bias) {
  if (x.dtype() != kFloat32 || weight.dim() != 2)
    refuse("quantized_linear: expected float32 input and a matrix, but got ", meta_of(x), " and ",
           meta_of(weight));
  return call(linked(ops::QuantizedMatMul{}),
              {x, transpose(weight, 0, 1), {}, zero_point, scale, bias});
}

}  // namespace revenant
