// Formulas on a Composer's values, written with operators. Internal.
#pragma once

#include <optional>
#include <type_traits>
#include <vector>

#include "revenant/tensor/composer.h"
#include "revenant/tensor/ops/kinds.h"

namespace revenant {

class TermOrNumber;

// One value of a composer. Each method adds ops to that composer, and holds at every rank.
// Nothing is promoted: a number takes the dtype of the term beside it.
struct Term {
  using Terms = std::initializer_list<Term>;
  // The parts of an int64 vector: numbers, and terms that are vectors themselves.
  using List = std::initializer_list<TermOrNumber>;

  Composer* out = nullptr;
  ValueId id = kAbsent;

  bool is_present() const { return id != kAbsent; }
  DType dtype() const { return out->dtype(id); }

  // `op` on this term, then `others`.
  Term then(const Op& op, Terms others = {}) const;
  // A constant with no axes, of this dtype.
  Term number(double value) const;
  Term list(List parts) const;
  Term list(const Ints& values) const;

  Term to(DType dtype) const;
  Term apply(ops::UnaryKind kind) const;
  Term apply(ops::BinaryKind kind, const TermOrNumber& other) const;
  Term clamp(const TermOrNumber& low, const TermOrNumber& high) const;
  // Of a bool: `a` where it holds, and otherwise `b`. One of them must be a term.
  Term choose(const TermOrNumber& a, const TermOrNumber& b) const;
  Term matmul(Term other) const;
  Term reduce(ops::ReduceKind kind, const Ints& axes, bool keepdim = false) const;

  // The sizes from `start` to `end`, sliced as in Python.
  Term sizes(int64_t start = 0, int64_t end = INT64_MAX) const;
  // Each of these gives a vector of one element.
  Term size(int64_t axis) const;
  Term count(int64_t start = 0, int64_t end = INT64_MAX) const;
  Term rank() const { return sizes().sizes(); }
  // Of one int64: the vector 0, 1, 2 and so on, up to just before it.
  Term range() const;

  Term reshape(List sizes) const;
  Term expand(List sizes) const;
  Term flat() const { return reshape_to(count()); }
  Term permute(const Ints& order) const;
  Term move_axis(int64_t from, int64_t to) const;
  Term squeeze(int64_t axis) const;
  Term unsqueeze(const Ints& axes) const;
  Term slice(int64_t axis, const TermOrNumber& start, const TermOrNumber& end,
             int64_t step = 1) const;
  Term reversed(int64_t axis) const;
  // The slice at `index`, without that axis.
  Term select(int64_t axis, int64_t index) const;
  Term gather(int64_t axis, Term indices) const;
  Term concat(int64_t axis, Terms others) const;
  Term pad(int64_t axis, const TermOrNumber& before, const TermOrNumber& after,
           const TermOrNumber& value) const;
  // Of a vector: its elements along `axis` of a shape that broadcasts against `x`.
  Term along(int64_t axis, Term x) const;

 private:
  Term reshape_to(Term sizes) const;
};

class TermOrNumber {
 public:
  TermOrNumber(Term term) : term_(term) {}
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  TermOrNumber(Number number) : real_(static_cast<double>(number)) {
    if constexpr (std::is_integral_v<Number>) integer_ = static_cast<int64_t>(number);
  }

  // The term, or else the number in the dtype of `other`.
  Term like(Term other) const { return term_.out != nullptr ? term_ : other.number(real_); }
  // The same beside a term or a number. One of the two must be a term.
  Term beside(const TermOrNumber& other) const { return like(other.term_); }
  // The term, or else the integer as a vector of one element.
  Term as_list(Composer& out) const;
  const std::optional<int64_t>& integer() const { return integer_; }

 private:
  Term term_;
  double real_ = 0;
  std::optional<int64_t> integer_;
};

Term operator+(const TermOrNumber& a, const TermOrNumber& b);
Term operator-(const TermOrNumber& a, const TermOrNumber& b);
Term operator*(const TermOrNumber& a, const TermOrNumber& b);
// Integers truncate towards zero.
Term operator/(const TermOrNumber& a, const TermOrNumber& b);
// Has b's sign.
Term operator%(const TermOrNumber& a, const TermOrNumber& b);
Term operator<(Term a, const TermOrNumber& b);
Term operator<=(Term a, const TermOrNumber& b);
Term operator>(Term a, const TermOrNumber& b);
Term operator>=(Term a, const TermOrNumber& b);
Term equal(Term a, const TermOrNumber& b);
// On bools.
Term operator&(Term a, Term b);
Term operator|(Term a, Term b);

}  // namespace revenant
