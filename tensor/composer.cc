#include "revenant/tensor/composer.h"

#include "revenant/tensor/ops/sizes.h"

namespace revenant {

ValueId Composer::add(const Op& op, ValueIds operands) {
  return add_many(op, std::move(operands), 1)[0];
}

ValueId Composer::list(const Ints& values) { return add(ops::Sizes{to_shape(values)}, {}); }

ValueId Composer::cast(ValueId value, DType dtype) {
  return this->dtype(value) == dtype ? value : add(ops::Cast{dtype}, {value});
}

ValueId Composer::apply(ops::Unary::Kind kind, ValueId x) { return add(ops::Unary{kind}, {x}); }

ValueId Composer::apply(ops::Binary::Kind kind, ValueId a, ValueId b) {
  return add(ops::Binary{kind}, {a, b});
}

ValueId Composer::apply_number(ops::Binary::Kind kind, ValueId a, double b) {
  return apply(kind, a, scalar(b, dtype(a)));
}

}  // namespace revenant
