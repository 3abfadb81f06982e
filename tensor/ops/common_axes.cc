#include "revenant/tensor/ops/common_axes.h"

#include <algorithm>

namespace revenant::ops {

AxisRules broadcast_axes(Operands in, const Metas& out, size_t count) {
  const Shape& sizes = out[0].sizes;
  AxisRules rules = same_axes(out);
  for (AxisRule& rule : rules) rule.operands.clear();
  for (size_t operand = 0; operand < std::min(count, in.size()); ++operand) {
    if (!in.has(operand)) continue;
    const size_t added = sizes.size() - in[operand].sizes.size();
    for (size_t axis = added; axis < sizes.size(); ++axis)
      tie_unless_broadcast(rules[axis], in, {operand, axis - added}, sizes[axis]);
  }
  return rules;
}

AxisRules same_axes(const Metas& out) {
  AxisRules rules(out[0].sizes.size());
  for (size_t axis = 0; axis < rules.size(); ++axis) {
    rules[axis].operands.push_back({0, axis});
    for (size_t result = 0; result < out.size(); ++result)
      rules[axis].results.push_back({result, axis});
  }
  return rules;
}

AxisRule independent_axis(size_t from, size_t to) {
  return {AxisRule::Kind::kIndependent, {{0, from}}, {{0, to}}};
}

void set_window(AxisRule& rule, const AxisWindow& window, Operands in, const Metas& out) {
  const auto [result, axis] = rule.results[0];
  if (window.start.same_as(0) && window.stride == 1 && window.taps == 1 &&
      in[0].sizes[axis].same_as(out[result].sizes[axis])) {
    return;
  }
  rule.kind = AxisRule::Kind::kWindowed;
  rule.window = window;
}

void tie_unless_broadcast(AxisRule& rule, Operands in, AxisOf place, const Dim& wanted) {
  if (!in[place.tensor].sizes[place.axis].same_as(1) || wanted.same_as(1))
    rule.operands.push_back(place);
}

}  // namespace revenant::ops
