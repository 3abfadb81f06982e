#include "revenant/graph/streaming/time_symbol.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <vector>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant::graph::streaming {
namespace {

std::vector<symbolic::Symbol> symbols_in(const Dim& size) {
  std::vector<symbolic::Symbol> symbols;
  symbolic::collect_symbols(size, symbols);
  return symbols;
}

// Whether `holds` for each of the shortest lengths, and for two periods of long ones.
bool all_lengths(int64_t period, const auto& holds) {
  for (const int64_t first : {int64_t{1}, Time::kFar}) {
    for (int64_t length = first; length <= first + 2 * period; ++length) {
      if (!holds(length)) return false;
    }
  }
  return true;
}

}  // namespace

Rate Rate::times(int64_t numerator, int64_t denominator) const {
  const int64_t top = (Dim(frames) * numerator).value();
  const int64_t bottom = (Dim(per) * denominator).value();
  const int64_t common = std::gcd(top, bottom);
  return {top / common, bottom / common};
}

bool Time::occurs_in(const Dim& size) const {
  return size.is_symbolic() &&
         std::ranges::count(symbols_in(size), name_, &symbolic::Symbol::name) > 0;
}

bool Time::decides(const Dim& size) const {
  return symbols_in(size).size() == (occurs_in(size) ? 1 : 0);
}

Dim Time::at(const Dim& size, const Dim& length) const {
  return symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
    return symbol.name == name_ ? length : Dim(symbol.name, symbol.range);
  });
}

int64_t Time::period(const Dim& size) const {
  int64_t whole = 1;
  if (!occurs_in(size)) return whole;
  for (const symbolic::Term& term : symbolic::Polynomial::of(size).terms) {
    for (const auto& atom : term.factors) {
      int64_t part = std::lcm(period(atom->left), period(atom->right));
      if (atom->kind == symbolic::Atom::Kind::kFloorDiv && !atom->right.is_symbolic()) {
        const Dim rise = at(atom->left, kFar + part) - at(atom->left, kFar);
        const int64_t divisor = std::min(std::abs(atom->right.value()), kFar);
        part *= divisor / std::gcd(rise.is_symbolic() ? 1 : rise.value(), divisor);
      }
      whole = part > kLongestPeriod ? part : std::lcm(whole, part);
      if (whole > kLongestPeriod)
        fail(ErrorKind::kLimit, "the size ", size, " repeats only after more than ", kLongestPeriod,
             " frames");
    }
  }
  return whole;
}

bool Time::grows(const Dim& size) const {
  return occurs_in(size) && !at(size, kFar).same_as(at(size, kFar + period(size)));
}

std::optional<Dim> Time::settled(const Dim& size) const {
  if (!occurs_in(size)) return size;
  Dim first = at(size, kFar);
  for (int64_t later = period(size); later > 0; --later) {
    if (!at(size, kFar + later).same_as(first)) return std::nullopt;
  }
  return first;
}

std::optional<Rate> Time::rate(const Dim& size) const {
  if (!decides(size)) return std::nullopt;
  const int64_t span = period(size);
  const auto rise = [&](int64_t from) { return (at(size, from + span) - at(size, from)).value(); };
  if (rise(kFar) <= 0 || rise(kFar) != rise(2 * kFar)) return std::nullopt;
  return Rate().times(rise(kFar), span);
}

std::optional<int64_t> Time::highest(const Dim& size) const {
  if (!decides(size) || grows(size)) return std::nullopt;
  int64_t most = INT64_MIN;
  symbolic::Bindings bindings;
  all_lengths(period(size), [&](int64_t length) {
    bindings[name_] = length;
    most = std::max(most, symbolic::evaluate(size, bindings).value());
    return true;
  });
  return most;
}

bool Time::never_falls(const Dim& size) const {
  int64_t before = INT64_MIN;
  symbolic::Bindings bindings;
  return decides(size) && all_lengths(period(size), [&](int64_t length) {
           bindings[name_] = length;
           const int64_t now = std::max<int64_t>(symbolic::evaluate(size, bindings).value(), 0);
           return now >= std::exchange(before, now);
         });
}

}  // namespace revenant::graph::streaming
