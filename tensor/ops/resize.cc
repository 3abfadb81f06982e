#include "revenant/tensor/ops/resize.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/ops/interpolation.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using enum UnaryKind;
using enum Resize::Coordinates;

std::vector<size_t> resized_axes(const Resize& op, const TensorMeta& x) {
  if (!op.resized.empty()) return distinct_axes(op.resized, x.rank());
  std::vector<size_t> all(x.sizes.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

// The one scale of all axes, unless the op stretches.
float fitting_scale(const Resize& op, Operands in) {
  const Ints bounds = in.ints(Resize::kSizes);
  std::vector<float> scales;
  for (const size_t axis : resized_axes(op, in[0])) {
    const int64_t size = std::max<int64_t>(in[0].sizes[axis].value(), 1);
    scales.push_back(static_cast<float>(bounds[scales.size()]) / static_cast<float>(size));
  }
  return op.fit == Resize::Fit::kNotLarger ? std::ranges::min(scales) : std::ranges::max(scales);
}

// Whether the result has the input's own elements along entry `index` of the resized axes.
bool is_unchanged(const Resize& op, Operands in, const Shape& result, size_t index) {
  const size_t axis = resized_axes(op, in[0])[index];
  return op.coordinates != kTfCropAndResize && op.fit == Resize::Fit::kStretch &&
         !in.has(Resize::kScales) && (op.scales.empty() || op.scales[index] == 1) &&
         result[axis].same_as(in[0].sizes[axis]);
}

// Resamples along one axis. Its terms are float32, and all but the vectors have one element.
class AxisSampler {
 public:
  AxisSampler(const Resize& op, Term x, int64_t axis, int64_t rank, Term new_size)
      : op_(op),
        x_(x),
        axis_(axis),
        later_axes_(rank - axis - 1),
        size_(x.size(axis).to(kFloat32)),
        new_size_(new_size.to(kFloat32)),
        places_(new_size.range().to(kFloat32)),
        scale_(new_size_ / size_),
        step_(size_ / new_size_) {}

  void set_scale(Term scale, Term reciprocal) {
    scale_ = scale;
    step_ = reciprocal;
    scaled_size_ = size_ * scale;
  }

  // `start` and `end` are those of the region, if there is one.
  Term sample(Term start, Term end) const {
    const Term position = op_.coordinates == kTfCropAndResize ? within(start, end) : positions();
    Term y;
    if (op_.mode == Resize::Mode::kNearest) {
      y = read(rounded(position));
    } else {
      y = op_.antialias ? filtered(position) : interpolated(position);
    }
    if (op_.coordinates != kTfCropAndResize) return y;
    return spread(is_inside(position), 1).choose(y, op_.outside);
  }

 private:
  Term unscaled(Term place) const { return op_.by_reciprocal ? place * step_ : place / scale_; }

  // `value`, unless the result has only one place.
  Term unless_single(Term value, const TermOrNumber& otherwise) const {
    return (new_size_ > 1).choose(value, otherwise);
  }

  Term positions() const {
    const Term exact_size = scaled_size_.is_present() ? scaled_size_ : new_size_;
    switch (op_.coordinates) {
      case kAsymmetric:
        return unscaled(places_);
      case kTfHalfPixelForNn:
        return unscaled(places_ + 0.5);
      case kAlignCorners:
      case kAlignScaledCorners: {
        const Term last = (op_.coordinates == kAlignCorners ? new_size_ : exact_size) - 1;
        return unless_single(places_ * (size_ - 1) / last, 0);
      }
      case kHalfPixelSymmetric:
        return size_ / 2 * (1 - new_size_ / exact_size) + unscaled(places_ + 0.5) - 0.5;
      case kPytorchHalfPixel:
        return unless_single(unscaled(places_ + 0.5) - 0.5, 0);
      case kHalfPixel:
      case kTfCropAndResize:
        break;
    }
    return unscaled(places_ + 0.5) - 0.5;
  }

  Term within(Term start, Term end) const {
    const Term last = size_ - 1;
    return unless_single(start * last + places_ * (end - start) * last / (new_size_ - 1),
                         (start + end) * last / 2);
  }

  Term rounded(Term position) const {
    switch (op_.rounding) {
      case Resize::Rounding::kRoundPreferFloor:
        return (position - 0.5).apply(kCeil);
      case Resize::Rounding::kRoundPreferCeil:
        return (position + 0.5).apply(kFloor);
      case Resize::Rounding::kFloor:
        return position.apply(kFloor);
      case Resize::Rounding::kCeil:
        break;
    }
    return position.apply(kCeil);
  }

  Term is_inside(Term position) const { return (position >= 0) & (position <= size_ - 1); }

  // x at whole positions. Those beyond it take the edge.
  Term read(Term position) const {
    return x_.gather(axis_, position.clamp(0, size_ - 1).to(kInt64));
  }

  // A table with `rank` axes, made to broadcast against what read() gives for it.
  Term spread(Term table, int64_t rank) const {
    Ints added(static_cast<size_t>(later_axes_));
    std::iota(added.begin(), added.end(), rank);
    return table.unsqueeze(added);
  }

  Term weight(Term neighbour, Term distance) const {
    const Term value = op_.mode == Resize::Mode::kLinear ? linear_weight(distance)
                                                         : cubic_weight(distance, op_.cubic_a);
    return op_.exclude_outside ? is_inside(neighbour).choose(value, 0) : value;
  }

  int64_t reach() const { return op_.mode == Resize::Mode::kLinear ? 1 : 2; }

  // One gather for each neighbour, so that a plan fuses the sum.
  Term interpolated(Term position) const {
    const Term below = position.apply(kFloor);
    Term sum;
    Term total;
    for (int64_t offset = 1 - reach(); offset <= reach(); ++offset) {
      const Term neighbour = below + offset;
      const Term share = spread(weight(neighbour, neighbour - position).to(x_.dtype()), 1);
      const Term part = read(neighbour) * share;
      sum = sum.is_present() ? sum + part : part;
      if (op_.exclude_outside) total = total.is_present() ? total + share : share;
    }
    return op_.exclude_outside ? sum / total : sum;
  }

  // Shrinking widens the kernel, so the neighbours get an axis of their own.
  Term filtered(Term position) const {
    const Term narrowing = scale_.apply(BinaryKind::kMinimum, 1);
    const Term widened = (reach() / narrowing).apply(kCeil);
    const Term offsets = (widened * 2).to(kInt64).range().to(kFloat32) + (1 - widened);
    const Term column = position.unsqueeze({1});
    const Term neighbours = column.apply(kFloor) + offsets;
    const Term weights = weight(neighbours, (neighbours - column) * narrowing);
    const Term shares = weights / weights.reduce(ReduceKind::kSum, {1}, true);
    return (read(neighbours) * spread(shares.to(x_.dtype()), 2))
        .reduce(ReduceKind::kSum, {axis_ + 1});
  }

  const Resize& op_;
  Term x_;
  int64_t axis_;
  int64_t later_axes_;
  Term size_;
  Term new_size_;
  Term places_;
  Term scale_;
  Term step_;         // The scale's reciprocal.
  Term scaled_size_;  // Absent unless a scale is given.
};

}  // namespace

EnumNames enum_names(Resize::Mode /*mode*/) {
  using enum Resize::Mode;
  static constexpr auto kNames =
      std::to_array<EnumName>({{kNearest, "nearest"}, {kLinear, "linear"}, {kCubic, "cubic"}});
  return kNames;
}

EnumNames enum_names(Resize::Coordinates /*coordinates*/) {
  static constexpr auto kNames = std::to_array<EnumName>({
      {kHalfPixel, "half_pixel"},
      {kHalfPixelSymmetric, "half_pixel_symmetric"},
      {kPytorchHalfPixel, "pytorch_half_pixel"},
      {kAsymmetric, "asymmetric"},
      {kAlignCorners, "align_corners"},
      {kAlignScaledCorners, "align_scaled_corners"},
      {kTfCropAndResize, "tf_crop_and_resize"},
      {kTfHalfPixelForNn, "tf_half_pixel_for_nn"},
  });
  return kNames;
}

EnumNames enum_names(Resize::Rounding /*rounding*/) {
  using Rounding = Resize::Rounding;
  static constexpr auto kNames = std::to_array<EnumName>({
      {Rounding::kRoundPreferFloor, "round_prefer_floor"},
      {Rounding::kRoundPreferCeil, "round_prefer_ceil"},
      {Rounding::kFloor, "floor"},
      {Rounding::kCeil, "ceil"},
  });
  return kNames;
}

EnumNames enum_names(Resize::Fit /*fit*/) {
  using enum Resize::Fit;
  static constexpr auto kNames = std::to_array<EnumName>(
      {{kStretch, "stretch"}, {kNotLarger, "not_larger"}, {kNotSmaller, "not_smaller"}});
  return kNames;
}

Metas Resize::infer(Operands in) const {
  const TensorMeta& x = in[kInput];
  check_rank_at_least(x, 1);
  if (mode != Mode::kNearest) check_number(x);
  const std::vector<size_t> changed = resized_axes(*this, x);
  const Shape& wanted = in.values(kSizes);
  if (wanted.size() != changed.size())
    refuse("expected ", changed.size(), " sizes for ", x, ", but got ", wanted);
  const auto is_scale = [](double scale) { return scale > 0 && std::isfinite(scale); };
  if (!scales.empty() &&
      (scales.size() != changed.size() || !std::ranges::all_of(scales, is_scale)))
    refuse("expected ", changed.size(), " positive scales, but got ", scales);
  const TensorMeta floats = TensorMeta::dense(kFloat32, {});
  check_optional(in, kScales, "scales", floats, {changed.size()});
  if (coordinates == kTfCropAndResize) {
    if (!in.has(kRegion)) refuse("tf_crop_and_resize needs a region");
    check_optional(in, kRegion, "the region", floats, {2 * changed.size()});
  }
  Shape sizes = x.sizes;
  for (size_t i = 0; i < changed.size(); ++i) {
    Dim& size = sizes[changed[i]];
    if (!size.same_as(wanted[i]) && !symbolic::require_at_least(size, 1) &&
        !symbolic::require_equal(wanted[i], 0))
      refuse("axis ", changed[i], " of ", x, " is empty, so it cannot be resized");
    if (fit == Fit::kStretch) {
      size = wanted[i];
      continue;
    }
    constexpr float kTooLarge = 0x1p62F;
    const float scaled = fitting_scale(*this, in) * static_cast<float>(size.value());
    size = static_cast<int64_t>(std::round(std::clamp(scaled, -kTooLarge, kTooLarge)));
  }
  return dense_result(x.dtype, std::move(sizes));
}

AxisRules Resize::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  const std::vector<size_t> changed = resized_axes(*this, in[0]);
  for (size_t i = 0; i < changed.size(); ++i) {
    if (!is_unchanged(*this, in, out[0].sizes, i)) rules[changed[i]].operands.clear();
  }
  // Nothing is said of an axis that is resampled.
  std::erase_if(rules, [](const AxisRule& rule) { return rule.operands.empty(); });
  return rules;
}

ValueIds Resize::decompose_at(Composer& out, const ValueIds& ids, Operands in) const {
  const DType dtype = in[0].dtype;
  const Shape result = infer(in)[0].sizes;
  const std::vector<size_t> changed = resized_axes(*this, in[0]);
  const auto entry = [&](Operand operand, size_t index) {
    const Term list{&out, ids[operand]};
    return list.is_present() ? list.flat().slice(0, index, index + 1) : list;
  };
  const auto number = [&](double value) { return Term{&out, out.scalar(value, kFloat32)}; };
  Term x{&out, ids[kInput]};
  if (mode != Mode::kNearest && dtype != kFloat64) x = x.to(kFloat32);
  for (size_t i = 0; i < changed.size(); ++i) {
    if (is_unchanged(*this, in, result, i)) continue;
    const Term new_size =
        fit == Fit::kStretch ? entry(kSizes, i).to(kInt64) : x.list({result[changed[i]].value()});
    AxisSampler sampler(*this, x, static_cast<int64_t>(changed[i]), in[0].rank(), new_size);
    if (fit != Fit::kStretch || !scales.empty()) {
      const double scale = fit != Fit::kStretch ? fitting_scale(*this, in) : scales[i];
      sampler.set_scale(number(scale), number(1 / scale));
    } else if (in.has(kScales)) {
      const Term scale = entry(kScales, i);
      sampler.set_scale(scale, 1 / scale);
    }
    const bool has_region = coordinates == kTfCropAndResize;
    x = has_region ? sampler.sample(entry(kRegion, i), entry(kRegion, changed.size() + i))
                   : sampler.sample({}, {});
  }
  if (mode != Mode::kNearest && !is_floating_point(dtype)) x = x.apply(kRound);
  return {x.to(dtype).id};
}

}  // namespace revenant::ops
