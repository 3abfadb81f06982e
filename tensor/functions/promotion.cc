#include "revenant/tensor/functions/promotion.h"
#include "revenant/tensor/accessors.h"

namespace revenant {
namespace {

int category(DType dtype) {
  if (is_floating_point(dtype)) return 2;
  return dtype == kBool ? 0 : 1;
}

int standing(const TensorOrScalar& operand) {
  if (is_number(operand)) return 0;
  return as_tensor(operand, dtype_of(operand)).dim() == 0 ? 1 : 2;
}

}  // namespace

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category(a) != category(b)) return category(a) > category(b) ? a : b;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  return is_floating_point(a) ? kFloat32 : kInt16;
}

DType promote(const TensorOrScalar& a, const TensorOrScalar& b) {
  if (dtype_of(a) == dtype_of(b) || category(dtype_of(a)) != category(dtype_of(b)) ||
      standing(a) == standing(b)) {
    return promote(dtype_of(a), dtype_of(b));
  }
  return standing(a) > standing(b) ? dtype_of(a) : dtype_of(b);
}

}  // namespace revenant
