// Operators that read a tensor between its elements.
#include <algorithm>
#include <array>
#include <cmath>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/grids.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/resize.h"

namespace revenant::onnx {
namespace {

using ops::Resize;

// floor(size * scale), as float32 rounds it. A scale of few bits keeps the size an exact formula.
Term scaled_size(Term size, double scale) {
  constexpr int64_t kFinest = 1024;
  if (scale == 1) return size;
  for (int64_t divisor = 1; divisor <= kFinest && scale <= kFinest; divisor *= 2) {
    const double multiplier = scale * static_cast<double>(divisor);
    if (multiplier == std::trunc(multiplier)) return size * multiplier / divisor;
  }
  return (size.to(kFloat32) * scale).to(kInt64);
}

Term by_constant_scales(Resize op, Term x, std::vector<double> scales, Term region = {}) {
  const auto is_scale = [](double scale) { return scale > 0 && std::isfinite(scale); };
  if (scales.empty() || scales.size() > kMaxRank || !std::ranges::all_of(scales, is_scale) ||
      (!op.resized.empty() && op.resized.size() != scales.size()))
    bad_format("expected a positive scale for each axis, but got ", scales);
  ValueIds sizes;
  for (size_t i = 0; i < scales.size(); ++i)
    sizes.push_back(
        scaled_size(x.size(op.resized.empty() ? static_cast<int64_t>(i) : op.resized[i]), scales[i])
            .id);
  op.scales = std::move(scales);
  return x.then(op, {{x.out, x.out->add(ops::Concat{}, sizes)}, Term(), region});
}

Term by_computed_scales(const Resize& op, Term x, Term scales, Term region = {}) {
  const Term sizes = op.resized.empty() ? x.sizes() : x.sizes().gather(0, x.list(op.resized));
  return x.then(op, {(sizes.to(kFloat32) * scales).to(kInt64), scales, region});
}

// Upsample, and Resize before opset 11. ONNX Runtime rounds down to grow, and up to shrink.
ValueIds early_resize(NodeReader& node) {
  const Resize growing{node.choice("mode", enum_names(Resize::Mode{}), Resize::Mode::kNearest),
                       Resize::Coordinates::kAsymmetric, Resize::Rounding::kFloor};
  Resize shrinking = growing;
  shrinking.rounding = Resize::Rounding::kCeil;
  const Term x = node.term(0);
  if (node.opset() >= 9 && !node.constant_input(1).defined()) {
    const Term scales = node.term(1);
    const Term shrunk =
        by_computed_scales(shrinking, x, scales.apply(ops::BinaryKind::kMinimum, 1));
    return {by_computed_scales(growing, shrunk, scales.apply(ops::BinaryKind::kMaximum, 1)).id};
  }
  std::vector<double> up = node.opset() >= 9 ? node.constant_input(1).to_vector<double>()
                                             : node.required<std::vector<double>>("scales");
  std::vector<double> down = up;
  for (double& scale : up) scale = std::max(scale, 1.0);
  for (double& scale : down) scale = std::min(scale, 1.0);
  const bool shrinks = std::ranges::any_of(down, [](double scale) { return scale != 1; });
  return {by_constant_scales(growing, shrinks ? by_constant_scales(shrinking, x, down) : x, up).id};
}

// Opset 11 needs an empty tensor where an input is not given.
bool is_given(NodeReader& node, size_t index) {
  const ValueId value = node.optional_input(index);
  return value != kAbsent && !product(node.sizes(value).value_or(Shape())).same_as(0);
}

ValueIds resize(NodeReader& node) {
  if (node.opset() < 11) return early_resize(node);
  using enum Resize::Coordinates;
  Resize op{
      node.choice("mode", enum_names(Resize::Mode{}), Resize::Mode::kNearest),
      node.choice("coordinate_transformation_mode", enum_names(kHalfPixel), kHalfPixel),
      node.choice("nearest_mode", enum_names(Resize::Rounding{}),
                  Resize::Rounding::kRoundPreferFloor),
      node.choice("keep_aspect_ratio_policy", enum_names(Resize::Fit{}), Resize::Fit::kStretch),
      node.ints("axes"),
      {},
      node.real("cubic_coeff_a", -0.75),
      node.flag("exclude_outside"),
      node.flag("antialias"),
      node.real("extrapolation_value", 0)};
  const Term x = node.term(0);
  const Term region =
      is_given(node, 1) && op.coordinates == kTfCropAndResize ? node.term(1).to(kFloat32) : Term();
  if (is_given(node, 3)) return {x.then(op, {node.term(3), Term(), region}).id};
  if (!is_given(node, 2)) bad_format("needs scales or sizes");
  op.fit = Resize::Fit::kStretch;
  // Opset 19 brought in the fractional length.
  if (op.coordinates == kAlignCorners && node.opset() >= 19) op.coordinates = kAlignScaledCorners;
  const Tensor scales = node.constant_input(2);
  return {(scales.defined() ? by_constant_scales(op, x, scales.to_vector<double>(), region)
                            : by_computed_scales(op, x, node.term(2), region))
              .id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"AffineGrid", affine_grid},
    {"DeformConv", deformable_conv, "Its kernel's sizes must be stated"},
    {"GridSample", grid_sample, "2 spatial axes, unless an input declares more"},
    {"Resize", resize},
    {"Upsample", early_resize},
});

}  // namespace

Operators resampling_operators() { return kOperators; }

}  // namespace revenant::onnx
