#pragma once

#include <cstdint>

#include "revenant/tensor/tensor.h"

namespace revenant::cli {

// How far one tensor is from another of its shape.
struct Difference {
  // Equal infinities and NaN in both are no difference; NaN in only one is an infinite one.
  double largest = 0;
  double root_mean_square = 0;
  double largest_expected = 0;  // The largest finite magnitude.
  // The element, in row-major order, that differs most.
  int64_t position = 0;
  double actual = 0;
  double expected = 0;
};

Difference measure_difference(const Tensor& actual, const Tensor& expected);

}  // namespace revenant::cli
