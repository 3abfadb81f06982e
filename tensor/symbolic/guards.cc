#include "revenant/tensor/symbolic/guards.h"

#include <algorithm>
#include <cmath>

#include "revenant/base/text.h"

namespace revenant {
namespace symbolic {
namespace {

thread_local GuardScope* innermost_scope = nullptr;

bool compare(int64_t left, Relation relation, int64_t right) {
  if (relation == Relation::kAtLeast) return left >= right;
  return (left == right) == (relation == Relation::kEqual);
}

std::optional<bool> holds_for_example(const Guard& guard) {
  const std::optional<int64_t> left = example_of(guard.left);
  const std::optional<int64_t> right = example_of(guard.right);
  if (!left || !right) return std::nullopt;
  return compare(*left, guard.relation, *right);
}

Guard negated(const Guard& guard) {
  if (guard.relation == Relation::kAtLeast) {
    // The 1 goes to the side that is a number, which reads best.
    return guard.left.is_symbolic() ? Guard{guard.right - 1, Relation::kAtLeast, guard.left}
                                    : Guard{guard.right, Relation::kAtLeast, guard.left + 1};
  }
  const bool is_equal = guard.relation == Relation::kEqual;
  return {guard.left, is_equal ? Relation::kNotEqual : Relation::kEqual, guard.right};
}

// Only the latest guards are consulted, which keeps long graphs linear.
std::span<const Guard> recent_guards() {
  constexpr size_t kConsulted = 24;
  if (innermost_scope == nullptr) return {};
  const std::span<const Guard> all = innermost_scope->guards();
  return all.last(std::min(all.size(), kConsulted));
}

bool proves_not_negative(const Dim& dim) {
  if (lower_bound(dim) >= 0) return true;
  return dim.is_symbolic() && std::ranges::any_of(recent_guards(), [&](const Guard& known) {
           if (known.relation == Relation::kNotEqual) return false;
           const Dim slack = known.left - known.right;
           return lower_bound(dim - slack) >= 0 ||
                  (known.relation == Relation::kEqual && lower_bound(dim + slack) >= 0);
         });
}

std::optional<bool> prove_zero(const Dim& difference) {
  if (proves_not_negative(difference - 1) || proves_not_negative(-difference - 1)) return false;
  if (proves_not_negative(difference) && proves_not_negative(-difference)) return true;
  for (const Guard& known : recent_guards()) {
    if (known.relation == Relation::kNotEqual && ((known.left - known.right).same_as(difference) ||
                                                  (known.right - known.left).same_as(difference))) {
      return false;
    }
  }
  return std::nullopt;
}

// "To the end" is spelled with numbers too extreme to subtract.
bool is_extreme(const Dim& dim) {
  constexpr int64_t kExtreme = int64_t{1} << 62;
  return !dim.is_symbolic() && (dim.value() <= -kExtreme || dim.value() >= kExtreme);
}

// How far from zero `dim` can be while its symbols are small.
double magnitude(const Dim& dim) {
  constexpr double kSmall = 256;
  double total = 0;
  for (const Term& term : Polynomial::terms_of(dim)) {
    double part = std::abs(static_cast<double>(term.coefficient));
    for (const auto& factor : term.factors) {
      const DimRange& range = factor->symbol.range;
      const auto least = static_cast<double>(std::clamp<int64_t>(0, range.min, range.max));
      part *=
          std::max({kSmall, std::abs(least), magnitude(factor->left), magnitude(factor->right)});
    }
    total += part;
  }
  return total;
}

// No real size comes near an extreme, though its range is open. An expression with huge numbers or
// high powers may, so only its bounds count.
std::optional<bool> prove_against_extreme(const Guard& guard) {
  constexpr double kLargestOrdinary = 0x1p38;
  const bool is_size_left = guard.left.is_symbolic();
  const Dim& size = is_size_left ? guard.left : guard.right;
  const int64_t extreme = (is_size_left ? guard.right : guard.left).value();
  const auto holds_at = [&](int64_t value) {
    return is_size_left ? compare(value, guard.relation, extreme)
                        : compare(extreme, guard.relation, value);
  };
  if (magnitude(size) < kLargestOrdinary) return holds_at(0);
  const int64_t low = lower_bound(size);
  const int64_t high = upper_bound(size);
  const bool answer = holds_at(std::max(low, std::min(extreme, high)));
  return holds_at(low) == answer && holds_at(high) == answer ? std::optional(answer) : std::nullopt;
}

// The answer to a comparison in the user's code, which the program must then keep true.
bool decide(const Guard& guard) {
  if (const std::optional<bool> proved = prove(guard)) return *proved;
  const std::optional<bool> answer = holds_for_example(guard);
  if (!answer || innermost_scope == nullptr) {
    fail(ErrorKind::kSymbolic, "cannot tell whether ", printable(to_string(guard)),
         innermost_scope == nullptr
             ? " outside a trace. To compare two expressions, use same_as()."
             : ". Give the symbol a range or an example, as in Dim(\"time\", {.example = 20}); or "
               "use cond() to export both branches.");
  }
  innermost_scope->record(*answer ? guard : negated(guard));
  return *answer;
}

}  // namespace

std::string to_string(const Guard& guard) {
  if (guard.relation != Relation::kAtLeast) {
    return text(guard.left, guard.relation == Relation::kEqual ? " == " : " != ", guard.right);
  }
  return guard.left.is_symbolic() ? text(guard.left, " >= ", guard.right)
                                  : text(guard.right, " <= ", guard.left);
}

std::optional<bool> holds(const Guard& guard, const Bindings& bindings) {
  const std::optional<int64_t> left = evaluate(guard.left, bindings);
  const std::optional<int64_t> right = evaluate(guard.right, bindings);
  if (!left || !right) return std::nullopt;
  return compare(*left, guard.relation, *right);
}

GuardScope::GuardScope() : outer_(innermost_scope) { innermost_scope = this; }
GuardScope::~GuardScope() { innermost_scope = outer_; }
GuardScope* GuardScope::current() { return innermost_scope; }

std::optional<bool> prove(const Guard& guard) {
  if (!guard.left.is_symbolic() && !guard.right.is_symbolic()) {
    return compare(guard.left.value(), guard.relation, guard.right.value());
  }
  if (is_extreme(guard.left) || is_extreme(guard.right)) return prove_against_extreme(guard);
  const Dim difference = guard.left - guard.right;
  if (guard.relation == Relation::kAtLeast) {
    if (proves_not_negative(difference)) return true;
    return proves_not_negative(-difference - 1) ? std::optional(false) : std::nullopt;
  }
  const std::optional<bool> is_zero = prove_zero(difference);
  if (!is_zero) return std::nullopt;
  return *is_zero == (guard.relation == Relation::kEqual);
}

bool require(const Guard& guard) {
  if (const std::optional<bool> proved = prove(guard)) return *proved;
  if (!holds_for_example(guard).value_or(true)) return false;
  if (innermost_scope != nullptr) innermost_scope->record(guard);
  return true;
}

}  // namespace symbolic

bool Dim::guard_equal(const Dim& a, const Dim& b) {
  return symbolic::decide({a, symbolic::Relation::kEqual, b});
}

bool Dim::guard_at_least(const Dim& a, const Dim& b) {
  return symbolic::decide({a, symbolic::Relation::kAtLeast, b});
}

}  // namespace revenant
