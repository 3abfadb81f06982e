// Interval arithmetic over symbolic sizes.
#include <algorithm>

#include "revenant/tensor/symbolic/algebra.h"

namespace revenant::symbolic {
namespace {

__extension__ using Wide = __int128;

// The extremes of int64_t stand for infinities, so neither may be a bound on the wrong side.
struct Interval {
  Interval() = default;
  Interval(int64_t from, int64_t to)
      : low(std::min<int64_t>(from, INT64_MAX - 1)), high(std::max<int64_t>(to, INT64_MIN + 1)) {}

  int64_t low = INT64_MIN;
  int64_t high = INT64_MAX;
};

int64_t saturate(Wide value) {
  return static_cast<int64_t>(std::clamp<Wide>(value, INT64_MIN, INT64_MAX));
}

bool is_unbounded(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t multiply_bounds(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (is_unbounded(a) || is_unbounded(b)) return (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return saturate(Wide{a} * b);
}

Interval operator+(Interval a, Interval b) {
  return {a.low == INT64_MIN || b.low == INT64_MIN ? INT64_MIN : saturate(Wide{a.low} + b.low),
          a.high == INT64_MAX || b.high == INT64_MAX ? INT64_MAX : saturate(Wide{a.high} + b.high)};
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                   multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)});
  return {low, high};
}

Interval divide(Interval a, Interval b) {
  if (b.low < 0 || b.high < 1) return {};
  const int64_t smallest = std::max<int64_t>(b.low, 1);  // A zero divisor is an error, not a value.
  const auto quotient = [](int64_t bound, int64_t divisor) {
    return is_unbounded(bound) ? bound : floor_divide(bound, divisor);
  };
  return {quotient(a.low, a.low < 0 ? smallest : b.high),
          quotient(a.high, a.high < 0 ? b.high : smallest)};
}

Interval plain_interval(const Dim& dim);

Interval interval_of(const Atom& atom) {
  if (atom.kind == Atom::Kind::kSymbol) return {atom.symbol.range.min, atom.symbol.range.max};
  if (atom.kind == Atom::Kind::kEntry) return {atom.table->lowest, atom.table->highest};
  const Interval a = plain_interval(atom.left);
  const Interval b = plain_interval(atom.right);
  if (atom.kind == Atom::Kind::kFloorDiv) return divide(a, b);
  if (atom.kind == Atom::Kind::kMin) return {std::min(a.low, b.low), std::min(a.high, b.high)};
  return {std::max(a.low, b.low), std::max(a.high, b.high)};
}

Interval plain_interval(const Dim& dim) {
  if (!dim.is_symbolic()) return {dim.value(), dim.value()};
  Interval total{0, 0};
  for (const Term& term : Polynomial::of(dim).terms) {
    Interval part{term.coefficient, term.coefficient};
    for (const auto& factor : term.factors) part = part * interval_of(*factor);
    total = total + part;
  }
  return total;
}

bool is_modest(const Dim& dim) {
  constexpr int64_t kModest = int64_t{1} << 20;
  return std::ranges::all_of(Polynomial::terms_of(dim), [](const Term& term) {
    return term.coefficient > -kModest && term.coefficient < kModest;
  });
}

// Intervals alone cannot see that time - min(time, 3) or time - time//2 is never negative.
// Opening up one atom at a time lets the symbols cancel.
int64_t refined_lower_bound(const Dim& dim, int depth) {
  if (!dim.is_symbolic()) return dim.value();
  const int64_t plain = plain_interval(dim).low;
  if (depth == 0 || !is_modest(dim)) return plain;
  for (const Term& term : Polynomial::of(dim).terms) {
    if (term.factors.size() != 1 || term.factors[0]->kind == Atom::Kind::kSymbol) continue;
    const Atom& atom = *term.factors[0];
    if (atom.kind == Atom::Kind::kEntry || !is_modest(atom.left) || !is_modest(atom.right))
      continue;
    const Dim others = dim - Polynomial::sum({term});
    if (atom.kind != Atom::Kind::kFloorDiv) {
      const int64_t a = refined_lower_bound(others + atom.left * term.coefficient, depth - 1);
      const int64_t b = refined_lower_bound(others + atom.right * term.coefficient, depth - 1);
      const bool is_at_least_both = (atom.kind == Atom::Kind::kMax) == (term.coefficient > 0);
      return std::max(plain, is_at_least_both ? std::max(a, b) : std::min(a, b));
    }
    if (atom.right.is_symbolic()) continue;
    // d * (n // d) lies between n - d + 1 and n.
    const Dim worst = term.coefficient > 0 ? atom.left - atom.right + 1 : atom.left;
    const int64_t scaled =
        refined_lower_bound(others * atom.right + worst * term.coefficient, depth - 1);
    return is_unbounded(scaled) ? plain
                                : std::max(plain, -floor_divide(-scaled, atom.right.value()));
  }
  return plain;
}

constexpr int kRefinementDepth = 4;

}  // namespace

int64_t lower_bound(const Dim& dim) { return refined_lower_bound(dim, kRefinementDepth); }

int64_t upper_bound(const Dim& dim) {
  if (!dim.is_symbolic()) return dim.value();
  const int64_t plain = plain_interval(dim).high;
  if (!is_modest(dim)) return plain;
  const int64_t negated = lower_bound(-dim);
  return is_unbounded(negated) ? plain : std::min(plain, -negated);
}

}  // namespace revenant::symbolic
