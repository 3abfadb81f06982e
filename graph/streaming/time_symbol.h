// How sizes behave as the signal gets longer. Internal.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "revenant/tensor/dim.h"

namespace revenant::graph::streaming {

// So many frames for so many frames of the input, in lowest terms.
struct Rate {
  int64_t frames = 1;
  int64_t per = 1;

  Rate times(int64_t numerator, int64_t denominator) const;
  bool operator==(const Rate&) const = default;
};

// The symbol that stands for the input's length.
class Time {
 public:
  static constexpr int64_t kLongestPeriod = int64_t{1} << 20;
  // Past every number that a model compares its length with.
  static constexpr int64_t kFar = int64_t{1} << 34;

  explicit Time(std::string name) : name_(std::move(name)) {}

  const std::string& name() const { return name_; }
  bool occurs_in(const Dim& size) const;
  // Whether no other symbol does.
  bool decides(const Dim& size) const;
  Dim at(const Dim& size, const Dim& length) const;

  // The lengths after which the steps of `size` repeat.
  int64_t period(const Dim& size) const;
  // Whether it changes without bound.
  bool grows(const Dim& size) const;
  // What it is for every long signal, if that is always the same.
  std::optional<Dim> settled(const Dim& size) const;
  // How fast it grows, if it follows from the length alone and does so steadily.
  std::optional<Rate> rate(const Dim& size) const;
  // The largest value of one that does not grow, over the shortest lengths and all long ones.
  std::optional<int64_t> highest(const Dim& size) const;
  // Whether it follows from the length alone, and a longer signal never makes it smaller.
  bool never_falls(const Dim& size) const;

 private:
  std::string name_;
};

}  // namespace revenant::graph::streaming
