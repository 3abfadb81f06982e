#include "revenant/tensor/term.h"

#include <algorithm>

#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant {

using enum ops::BinaryKind;

Term Term::then(const Op& op, Terms others) const {
  ValueIds operands{id};
  for (const Term other : others) operands.push_back(other.id);
  return {out, out->add(op, std::move(operands))};
}

Term Term::number(double value) const { return {out, out->scalar(value, dtype())}; }

Term Term::list(const Ints& values) const { return {out, out->list(values)}; }

Term Term::list(List parts) const {
  Ints numbers;
  for (const TermOrNumber& part : parts) {
    if (const std::optional<int64_t>& number = part.integer()) numbers.push_back(*number);
  }
  if (numbers.size() == parts.size()) return list(numbers);
  ValueIds vectors;
  for (const TermOrNumber& part : parts) vectors.push_back(part.as_list(*out).id);
  return {out, vectors.size() == 1 ? vectors[0] : out->add(ops::Concat{}, vectors)};
}

Term Term::to(DType dtype) const { return {out, out->cast(id, dtype)}; }

Term Term::apply(ops::UnaryKind kind) const { return {out, out->apply(kind, id)}; }

Term Term::apply(ops::BinaryKind kind, const TermOrNumber& other) const {
  return {out, out->apply(kind, id, other.like(*this).id)};
}

Term Term::clamp(const TermOrNumber& low, const TermOrNumber& high) const {
  return apply(kMaximum, low).apply(kMinimum, high);
}

Term Term::choose(const TermOrNumber& a, const TermOrNumber& b) const {
  return then(ops::Where{}, {a.beside(b), b.beside(a)});
}

Term Term::matmul(Term other) const { return then(ops::MatMul{}, {other}); }

Term Term::reduce(ops::ReduceKind kind, const Ints& axes, bool keepdim) const {
  return then(ops::Reduce{kind, keepdim}, {axes.empty() ? Term() : list(axes)});
}

Term Term::sizes(int64_t start, int64_t end) const { return then(ops::ShapeOf{start, end}); }

Term Term::size(int64_t axis) const {
  return sizes(axis, axis == -1 || axis == INT64_MAX ? INT64_MAX : axis + 1);
}

Term Term::count(int64_t start, int64_t end) const {
  return sizes(start, end).reduce(ops::ReduceKind::kProd, {}, true);
}

Term Term::range() const { return list({0}).then(ops::Arange{}, {*this, list({1})}); }

Term Term::reshape_to(Term sizes) const { return then(ops::Reshape{}, {sizes}); }

Term Term::reshape(List sizes) const { return reshape_to(list(sizes)); }

Term Term::expand(List sizes) const { return then(ops::Expand{}, {list(sizes)}); }

Term Term::permute(const Ints& order) const { return then(ops::Permute{order}); }

Term Term::move_axis(int64_t from, int64_t to) const {
  return from == to ? *this : then(ops::MoveAxis{from, to});
}

Term Term::squeeze(int64_t axis) const { return then(ops::Squeeze{}, {list({axis})}); }

Term Term::unsqueeze(const Ints& axes) const {
  return axes.empty() ? *this : then(ops::Unsqueeze{}, {list(axes)});
}

Term Term::slice(int64_t axis, const TermOrNumber& start, const TermOrNumber& end,
                 int64_t step) const {
  return then(ops::Slice{},
              {list({start}), list({end}), list({axis}), step == 1 ? Term() : list({step})});
}

Term Term::reversed(int64_t axis) const { return slice(axis, -1, INT64_MIN, -1); }

Term Term::select(int64_t axis, int64_t index) const {
  return gather(axis, {out, out->scalar(static_cast<double>(index), kInt64)});
}

Term Term::gather(int64_t axis, Term indices) const { return then(ops::Gather{axis}, {indices}); }

Term Term::concat(int64_t axis, Terms others) const { return then(ops::Concat{axis}, others); }

Term Term::pad(int64_t axis, const TermOrNumber& before, const TermOrNumber& after,
               const TermOrNumber& value) const {
  return then(ops::Pad{}, {list({before, after}), value.like(*this), list({axis})});
}

Term Term::along(int64_t axis, Term x) const {
  if (axis == -1 || axis == INT64_MAX) return flat();
  const Term later_axes = x.sizes(axis + 1).sizes();
  return reshape({count(), list({1}).then(ops::Full{}, {later_axes})});
}

Term TermOrNumber::as_list(Composer& out) const {
  return integer_ ? Term{&out, out.list({*integer_})} : term_;
}

Term operator+(const TermOrNumber& a, const TermOrNumber& b) { return a.beside(b).apply(kAdd, b); }
Term operator-(const TermOrNumber& a, const TermOrNumber& b) { return a.beside(b).apply(kSub, b); }
Term operator*(const TermOrNumber& a, const TermOrNumber& b) { return a.beside(b).apply(kMul, b); }
Term operator/(const TermOrNumber& a, const TermOrNumber& b) { return a.beside(b).apply(kDiv, b); }
Term operator%(const TermOrNumber& a, const TermOrNumber& b) {
  return a.beside(b).apply(kRemainder, b);
}
Term operator<(Term a, const TermOrNumber& b) { return a.apply(kLess, b); }
Term operator<=(Term a, const TermOrNumber& b) { return a.apply(kLessEqual, b); }
Term operator>(Term a, const TermOrNumber& b) { return a.apply(kGreater, b); }
Term operator>=(Term a, const TermOrNumber& b) { return a.apply(kGreaterEqual, b); }
Term equal(Term a, const TermOrNumber& b) { return a.apply(kEqual, b); }
Term operator&(Term a, Term b) { return a.apply(kAnd, b); }
Term operator|(Term a, Term b) { return a.apply(kOr, b); }

}  // namespace revenant
