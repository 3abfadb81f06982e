#include "revenant/tensor/functions/promotion.h"

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"

namespace revenant {
namespace {

using internal::DTypeCategory;
using internal::DTypeInfo;

// Of two categories, the one with the higher rank can stand for the other's values.
int category_rank(DType dtype) {
  switch (internal::info_of(dtype).category) {
    case DTypeCategory::kBoolean:
      return 0;
    case DTypeCategory::kInteger:
      return 1;
    case DTypeCategory::kFloating:
      break;
  }
  return 2;
}

// The signed dtype of the same category and twice the size, which holds every value of both int8
// and uint8, or of both float16 and bfloat16.
DType twice_as_wide(DType dtype) {
  const DTypeInfo& narrow = internal::info_of(dtype);
  for (const DTypeInfo& wide : internal::kDTypes) {
    if (wide.category == narrow.category && wide.is_signed && wide.size == 2 * narrow.size)
      return wide.dtype;
  }
  refuse("no dtype is wider than ", dtype);
}

// How much say an operand has: a number has least, and a tensor with axes most.
int standing(const TensorOrScalar& operand) {
  if (is_number(operand)) return 0;
  return as_tensor(operand, dtype_of(operand)).dim() == 0 ? 1 : 2;
}

}  // namespace

Tensor widened(const Tensor& x) {
  return x.defined() ? x.to(internal::info_of(x.dtype()).computed_as) : x;
}

DType promote(DType a, DType b) {
  if (a == b) return a;
  if (category_rank(a) != category_rank(b)) return category_rank(a) > category_rank(b) ? a : b;
  if (element_size(a) != element_size(b)) return element_size(a) > element_size(b) ? a : b;
  return twice_as_wide(a);
}

DType promote(const TensorOrScalar& a, const TensorOrScalar& b) {
  if (dtype_of(a) == dtype_of(b) || category_rank(dtype_of(a)) != category_rank(dtype_of(b)) ||
      standing(a) == standing(b)) {
    return promote(dtype_of(a), dtype_of(b));
  }
  return standing(a) > standing(b) ? dtype_of(a) : dtype_of(b);
}

}  // namespace revenant
