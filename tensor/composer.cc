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

bool Composer::must_widen(const Op& op, const ValueIds& operands) const {
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] != kAbsent && op.widens(i, dtype(operands[i]))) return true;
  }
  return false;
}

ValueIds Composer::add_widened(const Op& op, ValueIds operands, size_t result_count) {
  std::vector<DType> given(operands.size(), kFloat32);
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i] == kAbsent) continue;
    given[i] = dtype(operands[i]);
    if (op.widens(i, given[i]))
      operands[i] = cast(operands[i], internal::info_of(given[i]).computed_as);
  }
  ValueIds results = add_many(op, std::move(operands), result_count);
  for (size_t i = 0; i < results.size(); ++i)
    results[i] = cast(results[i], op.result_dtype(given, i));
  return results;
}

}  // namespace revenant
