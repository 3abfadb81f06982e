// Arithmetic on sizes, which keeps symbolic ones in canonical form.
#include "revenant/tensor/dim.h"

#include <algorithm>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/algebra.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant {
namespace symbolic {
namespace {

using Factor = std::shared_ptr<const Atom>;

bool factor_less(const Factor& a, const Factor& b) { return a->spelling < b->spelling; }

bool same_factors(const Term& a, const Term& b) {
  return std::ranges::equal(a.factors, b.factors, [](const Factor& x, const Factor& y) {
    return x == y || x->spelling == y->spelling;
  });
}

// Higher degrees first, so the constant comes last.
bool term_less(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return std::ranges::lexicographical_compare(a.factors, b.factors, factor_less);
}

[[noreturn]] void refuse_overflow(const Dim& a, std::string_view sign, const Dim& b) {
  fail(ErrorKind::kLimit, "a size overflows 64 bits: ", a, sign, b);
}

[[noreturn]] void refuse_complexity() {
  fail(ErrorKind::kLimit, "a symbolic size is too complex: it may have ", kMaxTerms, " terms of ",
       kMaxFactors, " factors, each of ", kMaxSpelling, " characters");
}

Dim make_function(Atom::Kind kind, const Dim& left, const Dim& right) {
  return make_atom({.kind = kind, .symbol = {}, .left = left, .right = right, .spelling = {}});
}

// The atom and k, if `dim` is atom + k.
std::pair<const Atom*, int64_t> as_atom_plus_number(const Dim& dim) {
  if (!dim.is_symbolic()) return {nullptr, 0};
  const std::vector<Term>& terms = Polynomial::of(dim).terms;
  const bool has_number = terms.size() == 2 && terms[1].factors.empty();
  if ((terms.size() != 1 && !has_number) || terms[0].coefficient != 1 ||
      terms[0].factors.size() != 1) {
    return {nullptr, 0};
  }
  return {terms[0].factors[0].get(), has_number ? terms[1].coefficient : 0};
}

Dim divide_by_positive_number(const Dim& a, int64_t divisor) {
  std::vector<Term> whole;
  std::vector<Term> rest;
  int64_t common = divisor;
  for (Term& term : Polynomial::terms_of(a)) {
    if (term.factors.empty()) {
      whole.push_back({floor_divide(term.coefficient, divisor), {}});
      rest.push_back({(Dim(term.coefficient) % divisor).value(), {}});
    } else if (term.coefficient % divisor == 0) {
      whole.push_back({term.coefficient / divisor, std::move(term.factors)});
    } else {
      common = std::gcd(common, term.coefficient % divisor);
      rest.push_back(std::move(term));
    }
  }
  for (Term& term : rest) term.coefficient = floor_divide(term.coefficient, common);
  divisor /= common;
  const Dim quotient = Polynomial::sum(std::move(whole));
  const Dim left_over = Polynomial::sum(std::move(rest));
  if (lower_bound(left_over) >= 0 && upper_bound(left_over) < divisor) return quotient;
  const auto [inner, number] = as_atom_plus_number(left_over);
  if (inner != nullptr && inner->kind == Atom::Kind::kFloorDiv && !inner->right.is_symbolic()) {
    return quotient + (inner->left + inner->right * number) / (inner->right * divisor);
  }
  return quotient + make_function(Atom::Kind::kFloorDiv, left_over, divisor);
}

// a / b by long division, if that leaves nothing.
std::optional<Dim> divide_exactly(Dim a, const Dim& b) {
  const Term lead = Polynomial::of(b).terms[0];
  Dim quotient = 0;
  for (size_t round = 0; round < kMaxFactors && a.is_symbolic(); ++round) {
    const Term top = Polynomial::of(a).terms[0];
    if (!(Dim(top.coefficient) % lead.coefficient).same_as(0) ||
        !std::ranges::includes(top.factors, lead.factors, factor_less)) {
      return std::nullopt;
    }
    Term step{floor_divide(top.coefficient, lead.coefficient), {}};
    std::ranges::set_difference(top.factors, lead.factors, std::back_inserter(step.factors),
                                factor_less);
    const Dim part = Polynomial::sum({step});
    quotient += part;
    a -= part * b;
  }
  return a.same_as(0) ? std::optional(quotient) : std::nullopt;
}

// min(a, b) or max(a, b), where neither is known to be the larger.
Dim undecided_extreme(Atom::Kind kind, const Dim& a, const Dim& b) {
  const bool swap =
      a.is_symbolic() == b.is_symbolic() ? to_string(b) < to_string(a) : b.is_symbolic();
  const Dim& left = swap ? b : a;
  const Dim& right = swap ? a : b;
  const auto [inner, number] = as_atom_plus_number(left);
  if (inner != nullptr && inner->kind == kind && !inner->right.is_symbolic() &&
      !right.is_symbolic()) {
    return apply(kind, inner->left + number, apply(kind, inner->right + number, right));
  }
  return make_function(kind, left, right);
}

}  // namespace

std::vector<Term> Polynomial::terms_of(const Dim& dim) {
  if (dim.is_symbolic()) return dim.expression_->terms;
  if (dim.number_ == 0) return {};
  return {{dim.number_, {}}};
}

Dim Polynomial::sum(std::vector<Term> terms) {
  std::ranges::sort(terms, term_less);
  std::vector<Term> merged;
  for (Term& term : terms) {
    if (!merged.empty() && same_factors(merged.back(), term)) {
      merged.back().coefficient = (Dim(merged.back().coefficient) + term.coefficient).value();
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  if (merged.empty()) return 0;
  if (merged[0].factors.empty()) return merged[0].coefficient;
  if (merged.size() > kMaxTerms || merged[0].factors.size() > kMaxFactors) refuse_complexity();
  Dim dim;
  dim.expression_ = std::make_shared<Polynomial>(std::move(merged));
  return dim;
}

Dim make_atom(Atom atom) {
  atom.spelling = spell(atom);
  if (atom.spelling.size() > kMaxSpelling) refuse_complexity();
  return Polynomial::sum({{1, {std::make_shared<const Atom>(std::move(atom))}}});
}

Dim apply(Atom::Kind kind, const Dim& left, const Dim& right) {
  if (kind == Atom::Kind::kFloorDiv) return left / right;
  return kind == Atom::Kind::kMin ? min(left, right) : max(left, right);
}

int64_t floor_divide(int64_t a, int64_t b) {
  if (b == 0) refuse("a size, ", a, ", is divided by zero");
  if (b == -1) return (-Dim(a)).value();
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

}  // namespace symbolic

using symbolic::Atom;
using symbolic::Polynomial;
using symbolic::Term;

Dim::Dim(std::string_view name, const DimRange& range) {
  if (name.empty()) refuse("Dim: a symbol needs a name");
  if (range.min > range.max) {
    refuse("Dim ", quote(name), ": min is ", range.min, ", above max, which is ", range.max);
  }
  if (range.example && (*range.example < range.min || *range.example > range.max)) {
    refuse("Dim ", quote(name), ": the example, ", *range.example, ", is not between ", range.min,
           " and ", range.max);
  }
  Atom atom;
  atom.symbol = {std::string(name), range};
  *this = symbolic::make_atom(std::move(atom));
}

Dim Dim::add(const Dim& a, const Dim& b) {
  if (!a.is_symbolic() && !b.is_symbolic()) symbolic::refuse_overflow(a, " + ", b);
  if (a.same_as(0)) return b;
  if (b.same_as(0)) return a;
  std::vector<Term> terms = Polynomial::terms_of(a);
  std::ranges::move(Polynomial::terms_of(b), std::back_inserter(terms));
  return Polynomial::sum(std::move(terms));
}

Dim Dim::multiply(const Dim& a, const Dim& b) {
  if (!a.is_symbolic() && !b.is_symbolic()) symbolic::refuse_overflow(a, " * ", b);
  if (a.same_as(1)) return b;
  if (b.same_as(1)) return a;
  const std::vector<Term> left = Polynomial::terms_of(a);
  const std::vector<Term> right = Polynomial::terms_of(b);
  if (left.size() * right.size() > 4 * symbolic::kMaxTerms) symbolic::refuse_complexity();
  std::vector<Term> terms;
  for (const Term& x : left) {
    for (const Term& y : right) {
      Term& term = terms.emplace_back((Dim(x.coefficient) * y.coefficient).value());
      std::ranges::merge(x.factors, y.factors, std::back_inserter(term.factors),
                         symbolic::factor_less);
    }
  }
  return Polynomial::sum(std::move(terms));
}

bool Dim::same_expression(const Dim& other) const {
  if (expression_ == other.expression_) return true;
  return expression_ && other.expression_ &&
         std::ranges::equal(expression_->terms, other.expression_->terms,
                            [](const Term& a, const Term& b) {
                              return a.coefficient == b.coefficient && symbolic::same_factors(a, b);
                            });
}

void Dim::refuse_value(const std::source_location& caller) const {
  fail(ErrorKind::kSymbolic, file_and_line(caller), ": the size ", printable(to_string(*this)),
       " is symbolic, and has no value until the program runs. Keep it as a Dim, loop over it with "
       "scan() or while_loop(), or give that input a fixed size.");
}

Dim operator/(const Dim& a, const Dim& b) {
  if (b.is_symbolic()) {
    if (auto quotient = symbolic::divide_exactly(a, b)) return *quotient;
    return symbolic::make_function(Atom::Kind::kFloorDiv, a, b);
  }
  if (!a.is_symbolic()) return symbolic::floor_divide(a.number_, b.number_);
  if (b.number_ == 0) refuse("a size, ", a, ", is divided by zero");
  return b.number_ < 0 ? -a / -b : symbolic::divide_by_positive_number(a, b.number_);
}

Dim operator%(const Dim& a, const Dim& b) {
  if (a.is_symbolic() || b.is_symbolic() || b.number_ == 0) return a - a / b * b;
  const int64_t rest = b.number_ == -1 ? 0 : a.number_ % b.number_;
  return rest != 0 && (rest < 0) != (b.number_ < 0) ? rest + b.number_ : rest;
}

Dim min(const Dim& a, const Dim& b) {
  if (symbolic::known_at_least(b, a)) return a;
  return symbolic::known_at_least(a, b) ? b : symbolic::undecided_extreme(Atom::Kind::kMin, a, b);
}

Dim max(const Dim& a, const Dim& b) {
  if (symbolic::known_at_least(a, b)) return a;
  return symbolic::known_at_least(b, a) ? b : symbolic::undecided_extreme(Atom::Kind::kMax, a, b);
}

}  // namespace revenant
