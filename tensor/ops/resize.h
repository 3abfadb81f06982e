// Resampling by interpolation.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// (x, sizes, scales?, region?): x at new sizes, as ONNX's Resize makes it. `sizes` has one entry
// for each of `resized`. Positions are computed in float32, as ONNX Runtime and PyTorch do.
struct Resize {
  enum Operand : uint8_t { kInput = 0, kSizes = 1, kScales = 2, kRegion = 3 };
  enum class Mode : uint8_t { kNearest, kLinear, kCubic };
  // Where in the input each place of the result lies.
  enum class Coordinates : uint8_t {
    kHalfPixel,
    kHalfPixelSymmetric,
    kPytorchHalfPixel,
    kAsymmetric,
    kAlignCorners,
    // The last corner is at size * scale, which may be a fraction.
    kAlignScaledCorners,
    // Within `region`: every axis's start, then every axis's end, from 0 to 1.
    kTfCropAndResize,
    // Half a place later than kAsymmetric.
    kTfHalfPixelForNn,
  };
  enum class Rounding : uint8_t { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
  // Other than kStretch, all axes get one scale, and `sizes` only bounds the result.
  enum class Fit : uint8_t { kStretch, kNotLarger, kNotSmaller };

  static constexpr std::string_view kName = "resize";
  static constexpr Signature kSignature{2, 4, 0b10};
  Mode mode = Mode::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kRoundPreferFloor;
  Fit fit = Fit::kStretch;
  Ints resized = {};  // The axes; empty for all.
  // The scales, where they are constant. Without these or the operand, each is a ratio of sizes.
  std::vector<double> scales = {};
  double cubic_a = -0.75;
  bool exclude_outside = false;
  bool antialias = false;
  double outside = 0;  // What lies beyond the input, for kTfCropAndResize.
  // Multiplies by the scale's reciprocal, which rounds as PyTorch does.
  bool by_reciprocal = false;

  void fields(FieldVisitor& visit) {
    visit("mode", mode);
    visit("coordinates", coordinates);
    visit("rounding", rounding);
    visit("fit", fit);
    visit("axes", resized);
    visit("scales", scales);
    visit("cubic_a", cubic_a);
    visit("exclude_outside", exclude_outside);
    visit("antialias", antialias);
    visit("outside", outside);
    visit("by_reciprocal", by_reciprocal);
  }
  // Its operands have dtypes of their own, so it widens x itself.
  bool does_arithmetic() const { return false; }
  Metas infer(Operands in) const;
  AxisRules axes(Operands in, const Metas& out) const;
  // Gathers and weighted sums, along one axis after another.
  ValueIds decompose_at(Composer& out, const ValueIds& ids, Operands in) const;
};
EnumNames enum_names(Resize::Mode);
EnumNames enum_names(Resize::Coordinates);
EnumNames enum_names(Resize::Rounding);
EnumNames enum_names(Resize::Fit);

}  // namespace revenant::ops
