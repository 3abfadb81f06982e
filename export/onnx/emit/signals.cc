#include "revenant/export/onnx/emit/ops.h"
#include "revenant/tensor/functions/creation.h"

namespace revenant::onnx {
namespace {

// Few runtimes have the one-sided inverse. It is the real part of a full inverse, in which each bin
// that has a mirror image counts twice.
std::string real_inverse(const NodeWriter& in) {
  Exporter& out = in.out;
  const std::string axis = in.list(ops::Dft::kAxis);
  const std::string length = in.list(ops::Dft::kLength);
  const std::string one = out.list({1});
  const auto bins = [&](int64_t first, int64_t added) {
    const std::string end =
        out.add("Div", {out.add("Add", {length, out.list({added})}), out.list({2})});
    return out.add("Slice", {in.operand(0), out.list({first}), end, axis});
  };
  const auto count = [&](const std::string& x) {
    return out.add("Gather", {out.add("Shape", {x}), axis});
  };
  const std::string all = bins(0, 2);
  const std::string mirrored = bins(1, 1);
  const std::string after = out.add("Sub", {out.add("Sub", {count(all), count(mirrored)}), one});
  const std::string doubled =
      out.add("Add", {all, out.add("Pad", {mirrored, out.concat({one, after}), "", axis})});
  const std::string y =
      out.add("DFT", {doubled, in.scalar(ops::Dft::kLength), in.scalar(ops::Dft::kAxis)},
              {flag("inverse", true)});
  return out.add("Slice", {y, out.list({0}), one, out.list({-1})});
}

// PyTorch's nearest neighbours. It multiplies where ONNX's Resize divides, and a place that lies
// just on the border between two samples can then take the other.
std::string nearest_by_reciprocal(const ops::Resize& op, const NodeWriter& in) {
  Exporter& out = in.out;
  const auto real = [&](const std::string& integers) {
    return out.cast(integers, kInt64, kFloat32);
  };
  const std::string half = out.scalar(0.5, kFloat32);
  std::string y = in.operand(0);
  for (size_t i = 0; i < op.resized.size(); ++i) {
    const int64_t axis = op.resized[i];
    const std::string size = out.add("Gather", {out.add("Shape", {y}), out.integer(axis)});
    const std::string count =
        out.add("Gather", {in.list(ops::Resize::kSizes), out.integer(static_cast<int64_t>(i))});
    const std::string step = op.scales.empty() ? out.add("Div", {real(size), real(count)})
                                               : out.scalar(1 / op.scales[i], kFloat32);
    std::string places = real(out.add("Range", {out.integer(0), count, out.integer(1)}));
    if (op.coordinates == ops::Resize::Coordinates::kHalfPixel)
      places = out.add("Add", {places, half});
    const std::string nearest = out.cast(out.add("Mul", {places, step}), kFloat32, kInt64);
    y = out.add("Gather", {y, out.add("Min", {nearest, out.add("Sub", {size, out.integer(1)})})},
                {{"axis", axis}});
  }
  return y;
}

}  // namespace

Names emit(const ops::Dft& op, const NodeWriter& in) {
  if (op.inverse && op.onesided) return {real_inverse(in)};
  return {in.out.add("DFT",
                     {in.operand(0), in.scalar(ops::Dft::kLength), in.scalar(ops::Dft::kAxis)},
                     {flag("inverse", op.inverse), flag("onesided", op.onesided)})};
}

Names emit(const ops::Resize& op, const NodeWriter& in) {
  using enum ops::Resize::Coordinates;
  using enum ops::Resize::Rounding;
  const bool is_pytorchs = (op.coordinates == kAsymmetric && op.rounding == kFloor) ||
                           (op.coordinates == kHalfPixel && op.rounding == kRoundPreferCeil);
  if (op.mode == ops::Resize::Mode::kNearest && op.by_reciprocal && is_pytorchs &&
      !op.resized.empty() && in.operand(ops::Resize::kScales).empty())
    return {nearest_by_reciprocal(op, in)};
  const auto word = [](auto value) { return std::string(name_of(value)); };
  AttributeDefs attributes{
      {"mode", word(op.mode)},
      {"coordinate_transformation_mode",
       word(op.coordinates == kAlignScaledCorners ? kAlignCorners : op.coordinates)},
      {"nearest_mode", word(op.rounding)},
      {"keep_aspect_ratio_policy", word(op.fit)},
      {"cubic_coeff_a", op.cubic_a},
      flag("exclude_outside", op.exclude_outside),
      flag("antialias", op.antialias),
      {"extrapolation_value", op.outside}};
  if (!op.resized.empty()) attributes.push_back({"axes", op.resized});
  std::string scales = op.scales.empty() ? in.operand(ops::Resize::kScales)
                                         : in.out.constant(tensor(op.scales).to(kFloat32));
  // With scales, ONNX would put the last corner at a fractional length.
  if (op.coordinates == kAlignCorners) scales.clear();
  const Names inputs{in.operand(0), in.operand(ops::Resize::kRegion), scales,
                     scales.empty() ? in.list(ops::Resize::kSizes) : ""};
  return {in.out.add("Resize", inputs, attributes)};
}

}  // namespace revenant::onnx
