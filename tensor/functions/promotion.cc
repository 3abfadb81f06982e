#include "revenant/tensor/functions/promotion.h"

namespace revenant {
namespace {

int category(DType dtype) {
  if (is_floating_point(dtype)) return 2;
  return dtype == kBool ? 0 : 1;
}

int standing(const TensorOrScalar& operand) {
  if (!operand.is_tensor()) return 0;
  return operand.to(operand.dtype()).dim() == 0 ? 1 : 2;
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  return is_floating_point(a) ? kFloat32 : kInt16;
}

DType promote(const TensorOrScalar& a, const TensorOrScalar& b) {
  if (a.dtype() == b.dtype() || category(a.dtype()) != category(b.dtype()) ||
      standing(a) == standing(b)) {
    return promote(a.dtype(), b.dtype());
  }
  return standing(a) > standing(b) ? a.dtype() : b.dtype();
}

}  // namespace revenant
