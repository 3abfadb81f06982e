// What the built-in modules share when they are constructed. Internal.
#pragma once

#include <cmath>
#include <string_view>

#include "revenant/base/text.h"
#include "revenant/tensor/functions/random.h"

namespace revenant::nn {

inline int64_t positive(std::string_view module, std::string_view name, int64_t value) {
  if (value < 1) refuse(module, ": ", name, " must be positive, but is ", value);
  return value;
}

// PyTorch's default: uniform within 1 / sqrt(fan).
inline Tensor uniform_for_fan(const Shape& sizes, int64_t fan) {
  const double bound = 1 / std::sqrt(static_cast<double>(fan));
  return default_generator().uniform(sizes, -bound, bound);
}

}  // namespace revenant::nn
