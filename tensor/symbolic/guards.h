// Conditions on symbolic sizes: proving them, and recording those that must be checked. Internal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "revenant/tensor/dim.h"
#include "revenant/tensor/symbolic/expression.h"

namespace revenant::symbolic {

enum class Relation : uint8_t { kEqual, kNotEqual, kAtLeast };

// left == right, left != right or left >= right.
struct Guard {
  Dim left;
  Relation relation = Relation::kEqual;
  Dim right;
};

std::string to_string(const Guard& guard);

// Whether the guard holds, or nothing if a symbol is unbound. Does not allocate.
std::optional<bool> holds(const Guard& guard, const Bindings& bindings);

// Collects the guards that this thread records while it lives, and names fresh symbols. Scopes
// nest.
class GuardScope {
 public:
  GuardScope();
  ~GuardScope();
  GuardScope(const GuardScope&) = delete;
  GuardScope& operator=(const GuardScope&) = delete;

  // The innermost scope, or null.
  static GuardScope* current();

  const std::vector<Guard>& guards() const { return guards_; }
  void record(Guard guard) { guards_.push_back(std::move(guard)); }
  // Drops all but the first `count` guards.
  void truncate(size_t count) { guards_.resize(count); }
  int64_t next_fresh_number() { return fresh_count_++; }

 private:
  GuardScope* outer_;
  std::vector<Guard> guards_;
  int64_t fresh_count_ = 0;
};

// What the ranges and the recorded guards prove, or nothing. Records no guard.
std::optional<bool> prove(const Guard& guard);

// For shape rules: false if the condition is known to fail, or fails for the example.
// Otherwise true, and what could not be proved is recorded.
bool require(const Guard& guard);

inline bool require_equal(const Dim& a, const Dim& b) {
  return a.same_as(b) || require({a, Relation::kEqual, b});
}
inline bool require_at_least(const Dim& a, const Dim& b) {
  if (!a.is_symbolic() && !b.is_symbolic()) return a.value() >= b.value();
  return require({a, Relation::kAtLeast, b});
}
inline bool known_at_least(const Dim& a, const Dim& b) {
  if (!a.is_symbolic() && !b.is_symbolic()) return a.value() >= b.value();
  return prove({a, Relation::kAtLeast, b}).value_or(false);
}

}  // namespace revenant::symbolic
