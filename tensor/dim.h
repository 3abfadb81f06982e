#pragma once

#include <concepts>
#include <cstdint>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace revenant {

namespace symbolic {
struct Polynomial;
}

// The values that a symbolic size may take.
struct DimRange {
  int64_t min = 0;
  int64_t max = std::numeric_limits<int64_t>::max();
  // Decides comparisons that the range leaves open. It never fixes the size.
  std::optional<int64_t> example = std::nullopt;
};

// A size: a number, or an expression over named symbols such as 2*time + 1.
// Comparing symbolic sizes while tracing records a guard, which the program checks on every call.
class Dim {
 public:
  Dim() = default;
  template <std::integral T>
  Dim(T number) : number_(static_cast<int64_t>(number)) {}
  // A symbol. Symbols with one name are one symbol.
  explicit Dim(std::string_view name, const DimRange& range = {});

  bool is_symbolic() const { return expression_ != nullptr; }

  // The number. Throws for a symbolic size, which would otherwise be frozen into the graph.
  int64_t value(const std::source_location& caller = std::source_location::current()) const {
    if (expression_) refuse_value(caller);
    return number_;
  }

  // Whether both are the same number or the same expression. Records no guard.
  bool same_as(const Dim& other) const {
    return expression_ || other.expression_ ? same_expression(other) : number_ == other.number_;
  }

  friend Dim operator+(const Dim& a, const Dim& b) {
    int64_t sum = 0;
    if (a.expression_ || b.expression_ || __builtin_add_overflow(a.number_, b.number_, &sum)) {
      return add(a, b);
    }
    return sum;
  }
  friend Dim operator*(const Dim& a, const Dim& b) {
    int64_t product = 0;
    if (a.expression_ || b.expression_ || __builtin_mul_overflow(a.number_, b.number_, &product)) {
      return multiply(a, b);
    }
    return product;
  }
  friend Dim operator-(const Dim& a) { return a * -1; }
  friend Dim operator-(const Dim& a, const Dim& b) { return a + -b; }
  // Division rounds down and the remainder takes the divisor's sign, as in Python.
  friend Dim operator/(const Dim& a, const Dim& b);
  friend Dim operator%(const Dim& a, const Dim& b);
  Dim& operator+=(const Dim& other) { return *this = *this + other; }
  Dim& operator-=(const Dim& other) { return *this = *this - other; }
  Dim& operator*=(const Dim& other) { return *this = *this * other; }

  friend bool operator==(const Dim& a, const Dim& b) {
    return a.expression_ || b.expression_ ? guard_equal(a, b) : a.number_ == b.number_;
  }
  friend bool operator<=(const Dim& a, const Dim& b) {
    return a.expression_ || b.expression_ ? guard_at_least(b, a) : a.number_ <= b.number_;
  }
  friend bool operator>=(const Dim& a, const Dim& b) { return b <= a; }
  friend bool operator<(const Dim& a, const Dim& b) { return !(b <= a); }
  friend bool operator>(const Dim& a, const Dim& b) { return !(a <= b); }

 private:
  friend struct symbolic::Polynomial;

  static Dim add(const Dim& a, const Dim& b);
  static Dim multiply(const Dim& a, const Dim& b);
  static bool guard_equal(const Dim& a, const Dim& b);
  static bool guard_at_least(const Dim& a, const Dim& b);
  bool same_expression(const Dim& other) const;
  [[noreturn]] void refuse_value(const std::source_location& caller) const;

  int64_t number_ = 0;
  std::shared_ptr<const symbolic::Polynomial> expression_;
};

// The smaller and the larger size. Neither records a guard.
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);

// The simplified expression, such as "(time + 1)//2".
std::string to_string(const Dim& dim);
std::ostream& operator<<(std::ostream& out, const Dim& dim);

// Sizes or strides, outermost axis first.
using Shape = std::vector<Dim>;

}  // namespace revenant
