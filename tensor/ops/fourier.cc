#include "revenant/tensor/ops/fourier.h"

#include <cmath>
#include <numbers>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"
#include "revenant/tensor/term.h"

namespace revenant::ops {
namespace {

const Dim& only_value(Operands in, size_t index, std::string_view name) {
  const Shape& values = in.values(index);
  if (values.size() != 1) refuse("expected one ", name, ", but got ", values);
  return values[0];
}

size_t axis_of(Operands in) {
  const int64_t axis = only_value(in, Dft::kAxis, "axis").value();
  const size_t index = wrap_axis(axis, in[0].rank());
  if (index + 1 == in[0].sizes.size())
    refuse("axis ", axis, " of ", in[0], " holds the parts of a complex number");
  return index;
}

}  // namespace

Metas Dft::infer(Operands in) const {
  const TensorMeta& x = in[kSignal];
  check_float(x);
  check_rank_at_least(x, 2);
  const Dim& length = only_value(in, kLength, "length");
  if (!symbolic::require_at_least(length, 1) || !symbolic::require_at_least(kMaxLength, length))
    refuse("the length must be from 1 to ", kMaxLength, ", but is ", length);
  const bool is_real = x.sizes.back().same_as(1);
  if (!is_real && !symbolic::require_equal(x.sizes.back(), 2))
    refuse("the last axis must have size 1 for real numbers or 2 for complex ones, but got ", x);
  if (onesided && !inverse && !is_real)
    refuse("a one-sided spectrum needs real input, but got ", x);
  Shape sizes = x.sizes;
  sizes[axis_of(in)] = onesided && !inverse ? length / 2 + 1 : length;
  sizes.back() = onesided && inverse ? 1 : 2;
  return dense_result(x.dtype, std::move(sizes));
}

AxisRules Dft::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (const size_t axis : {axis_of(in), rules.size() - 1})
    rules[axis] = {AxisRule::Kind::kMixed, {{0, axis}}};
  return rules;
}

double Dft::flops(Operands /*in*/, const Metas& out) const {
  // A plan no longer has the axis as a value. Transforms usually run along the longest.
  int64_t longest = 2;
  for (const Dim& size : out[0].sizes) longest = std::max(longest, size.value());
  return 2.5 * element_count(out[0]) * std::log2(static_cast<double>(longest));
}

ValueIds Dft::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  using std::numbers::pi;
  const auto axis = static_cast<int64_t>(axis_of(in));
  const int64_t length = in.ints(kLength)[0];
  const int64_t half = length / 2 + 1;
  const int64_t places = onesided && !inverse ? half : length;
  const int64_t parts = onesided && inverse ? 1 : 2;
  const Term x =
      Term{&out, ids[kSignal]}.move_axis(axis, -2).slice(-2, 0, parts == 1 ? half : length);

  // The matrix is [place in, part in, place out, part out]. An imaginary part is a quarter turn.
  const Term from = x.size(-2).range().unsqueeze({1, 2, 3});
  const Term turns = (from * x.list({places}).range().unsqueeze({1}) % length).to(kFloat64);
  const Term quarters = x.size(-1).range().unsqueeze({1, 2}) - x.list({parts}).range();
  const double step = (inverse ? 2 : -2) * pi / static_cast<double>(length);
  Term matrix = (turns * step + quarters.to(kFloat64) * (pi / 2)).apply(UnaryKind::kCos);
  if (inverse) matrix = matrix / length;
  // Each bin but the first and the middle one also stands for its mirror image.
  if (parts == 1) matrix = equal(from * 2 % length, 0).choose(matrix, matrix * 2);

  const Term depth = x.count(-2);
  const Term y = x.reshape({x.sizes(0, -2), depth})
                     .matmul(matrix.to(x.dtype()).reshape({depth, places * parts}));
  return {y.reshape({x.sizes(0, -2), places, parts}).move_axis(-2, axis).id};
}

}  // namespace revenant::ops
