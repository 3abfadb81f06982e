#include <cmath>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions/signals.h"
#include "revenant/tensor/linked.h"
#include "revenant/tensor/ops/resize.h"

namespace revenant {
namespace {

using ops::Resize;

// floor(size * factor). For a symbolic size, the factor must be a fraction of few bits.
Dim scaled_size(const Dim& size, double factor) {
  constexpr int64_t kFinest = 1024;
  if (!(factor > 0 && factor <= kFinest * kFinest))
    refuse("interpolate: a scale factor is ", factor);
  if (!size.is_symbolic())
    return static_cast<int64_t>(std::min(static_cast<double>(size.value()) * factor, 0x1p62));
  int64_t divisor = 1;
  for (; divisor <= kFinest && factor != std::trunc(factor); divisor *= 2) factor *= 2;
  if (divisor > kFinest) {
    fail(ErrorKind::kSymbolic, "interpolate: the scale factor of the size ", size,
         " must be a multiple of 1/", kFinest, ". Give the size instead.");
  }
  return size * static_cast<int64_t>(factor) / divisor;
}

Resize op_for(const InterpolateOptions& options) {
  Resize op{.by_reciprocal = true};
  if (options.mode == Interpolation::kNearest || options.mode == Interpolation::kNearestExact) {
    if (options.align_corners || options.antialias)
      refuse("interpolate: align_corners and antialias are only for the linear and cubic modes");
    const bool is_exact = options.mode == Interpolation::kNearestExact;
    op.coordinates = is_exact ? Resize::Coordinates::kHalfPixel : Resize::Coordinates::kAsymmetric;
    op.rounding = is_exact ? Resize::Rounding::kRoundPreferCeil : Resize::Rounding::kFloor;
    return op;
  }
  if (options.align_corners && options.antialias)
    fail(ErrorKind::kUnsupported, "interpolate: antialias cannot be combined with align_corners");
  op.mode = options.mode == Interpolation::kLinear ? Resize::Mode::kLinear : Resize::Mode::kCubic;
  if (options.align_corners) op.coordinates = Resize::Coordinates::kAlignCorners;
  op.antialias = op.exclude_outside = options.antialias;
  if (options.antialias) op.cubic_a = -0.5;
  return op;
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const size_t given = std::max(options.size.size(), options.scale_factor.size());
  const size_t other = std::min(options.size.size(), options.scale_factor.size());
  if (x.dim() < 3 || (other != 0 && other != given) ||
      (given != 1 && given != x.sizes().size() - 2)) {
    refuse("interpolate: expected either sizes or scale factors for the spatial axes of ",
           meta_of(x), ", but got ", options.size, " and ", options.scale_factor);
  }
  Resize op = op_for(options);
  Shape sizes;
  for (int64_t axis = 2; axis < x.dim(); ++axis) {
    const size_t index = given == 1 ? 0 : sizes.size();
    op.resized.push_back(axis);
    sizes.push_back(options.size.empty() ? scaled_size(x.size(axis), options.scale_factor[index])
                                         : options.size[index]);
    if (options.scale_factor.empty()) continue;
    // PyTorch copies an axis whose size stays.
    op.scales.push_back(sizes.back().same_as(x.size(axis)) ? 1 : options.scale_factor[index]);
  }
  return call(linked(op), {x, list_operand(sizes)});
}

}  // namespace revenant
