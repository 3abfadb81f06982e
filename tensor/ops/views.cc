#include "revenant/tensor/ops/views.h"

#include <algorithm>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using symbolic::known_at_least;
using symbolic::require_at_least;
using symbolic::require_equal;

Metas view_result(TensorMeta meta) {
  if (meta.sizes.size() > kMaxRank) {
    fail(ErrorKind::kLimit, "a tensor may have ", kMaxRank, " axes, but the result has ",
         meta.rank());
  }
  meta.is_view = true;
  meta.values.reset();
  Metas results;
  results.push_back(std::move(meta));
  return results;
}

Metas reshaped(const TensorMeta& x, Shape sizes) {
  std::optional<Shape> strides = view_strides(x, sizes);
  if (!strides) return dense_result(x.dtype, std::move(sizes));
  TensorMeta view = x;
  view.sizes = std::move(sizes);
  view.strides = std::move(*strides);
  return view_result(std::move(view));
}

// What -1 stands for. Equal factors cancel first, which keeps symbolic sizes simple.
Dim inferred_size(Shape old_sizes, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto same =
        std::ranges::find_if(old_sizes, [&](const Dim& old) { return old.same_as(size); });
    if (same == old_sizes.end()) {
      divisor *= size;
    } else {
      old_sizes.erase(same);
    }
  }
  return product(old_sizes) / divisor;
}

Dim from_start(const Dim& bound, const Dim& size) {
  return require_at_least(bound, 0) || !require_at_least(-1, bound) ? bound : bound + size;
}

// What a slice keeps of one axis.
struct SlicedAxis {
  size_t axis = 0;
  Dim first;
  Dim length;
  int64_t step = 1;
};

SlicedAxis slice_axis(const Dim& size, size_t axis, const Dim& start, const Dim& end,
                      int64_t step) {
  if (step == 0) refuse("a step is zero");
  // Far beyond any size, yet safe to compute with.
  constexpr int64_t kFar = int64_t{1} << 62;
  // Exporters spell "to the end" with the largest 32-bit number too.
  const auto is_far = [&](const Dim& bound, int64_t sign) {
    const int64_t far = size.is_symbolic() ? INT32_MAX : kFar;
    return !bound.is_symbolic() && (sign > 0 ? bound.value() >= far : bound.value() <= -far);
  };
  const auto position = [&](const Dim& bound) {
    if (is_far(bound, 1)) return size;
    return is_far(bound, -1) ? Dim(-1) : from_start(bound, size);
  };
  const int64_t distance = step > 0 ? std::min(step, kFar) : -std::max(step, -kFar);
  const Dim first = step > 0 ? max(position(start), 0) : min(max(position(start), 0), size - 1);
  const Dim span = step > 0 ? min(position(end), size) - first : first - max(position(end), -1);
  return {axis, first, (max(span, 0) + (distance - 1)) / distance, step};
}

std::vector<SlicedAxis> sliced_axes(Operands in) {
  const Shape& starts = in.values(1);
  const Shape& ends = in.values(2);
  Ints axes = in.ints(3);
  if (!in.has(3)) {
    axes.resize(starts.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  const Ints steps = in.has(4) ? in.ints(4) : Ints(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    refuse("expected as many starts, ends, axes and steps, but got ", starts, ", ", ends, ", ",
           axes, " and ", steps);
  }
  std::vector<SlicedAxis> sliced;
  for (const size_t axis : distinct_axes(axes, in[0].rank())) {
    const size_t i = sliced.size();
    sliced.push_back(slice_axis(in[0].sizes[axis], axis, starts[i], ends[i], steps[i]));
  }
  return sliced;
}

AxisRules regrouped_axes(Operands in, const Metas& out) {
  AxisRule rule{AxisRule::Kind::kRegrouped};
  for (size_t axis = 0; axis < in[0].sizes.size(); ++axis) rule.operands.push_back({0, axis});
  for (size_t axis = 0; axis < out[0].sizes.size(); ++axis) rule.results.push_back({0, axis});
  return {rule};
}

// For an op that only adds or removes axes of size 1. The others keep their order.
AxisRules surviving_axes(Operands in, const Metas& out) {
  AxisRules rules;
  const Shape& sizes = out[0].sizes;
  size_t to = 0;
  for (size_t from = 0; from < in[0].sizes.size(); ++from) {
    if (in[0].sizes[from].same_as(1)) continue;
    while (to < sizes.size() && sizes[to].same_as(1)) ++to;
    // A symbolic size that was required to be 1 is gone, and may look like one that stayed.
    if (to == sizes.size() || !sizes[to].same_as(in[0].sizes[from])) return regrouped_axes(in, out);
    rules.push_back(independent_axis(from, to++));
  }
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (sizes[axis].same_as(1)) rules.push_back({AxisRule::Kind::kRepeated, {}, {{0, axis}}});
  }
  return rules;
}

}  // namespace

Metas Identity::infer(Operands in) const { return view_result(in[0]); }

AxisRules Identity::axes(Operands /*in*/, const Metas& out) const { return same_axes(out); }

Metas Reshape::infer(Operands in) const {
  const TensorMeta& x = in[0];
  const Shape& wanted = in.values(1);
  Shape sizes;
  std::optional<size_t> open_axis;
  for (size_t axis = 0; axis < wanted.size(); ++axis) {
    const Dim& size = wanted[axis];
    const bool may_keep = zero_keeps_size && axis < x.sizes.size();
    if (size.same_as(-1) && !open_axis) {
      open_axis = axis;
    } else if (may_keep && (size.same_as(x.sizes[axis]) || !require_at_least(size, 1)) &&
               require_at_least(size, 0)) {
      sizes.push_back(x.sizes[axis]);
    } else if (require_at_least(size, 0)) {
      sizes.push_back(size);
    } else {
      refuse("sizes must not be negative, but for one -1; got ", wanted);
    }
  }
  if (open_axis) {
    if (!std::ranges::all_of(sizes, [](const Dim& size) { return require_at_least(size, 1); })) {
      refuse("-1 could be any size in ", wanted, ", because another is zero");
    }
    const Dim size = inferred_size(x.sizes, sizes);
    sizes.insert(sizes.begin() + static_cast<int64_t>(*open_axis), size);
  }
  if (!require_equal(product(sizes), x.numel())) {
    refuse(x, " has ", x.numel(), " elements, which do not fit the sizes ", wanted);
  }
  return reshaped(x, std::move(sizes));
}

AxisRules Reshape::axes(Operands in, const Metas& out) const { return regrouped_axes(in, out); }

Metas Flatten::infer(Operands in) const {
  const std::span<const Dim> sizes = in[0].sizes;
  const size_t split = axis == in[0].rank() ? sizes.size() : wrap_axis(axis, in[0].rank());
  return reshaped(in[0], {product(sizes.first(split)), product(sizes.subspan(split))});
}

AxisRules Flatten::axes(Operands in, const Metas& out) const { return regrouped_axes(in, out); }

Metas Permute::infer(Operands in) const {
  TensorMeta view = in[0];
  if (order.empty()) {
    std::ranges::reverse(view.sizes);
    std::ranges::reverse(view.strides);
  } else if (order.size() != view.sizes.size()) {
    refuse("the order ", order, " does not name each axis of ", view);
  }
  const std::vector<size_t> axes = distinct_axes(order, view.rank());
  for (size_t i = 0; i < axes.size(); ++i) {
    view.sizes[i] = in[0].sizes[axes[i]];
    view.strides[i] = in[0].strides[axes[i]];
  }
  return view_result(std::move(view));
}

AxisRules Permute::axes(Operands in, const Metas& /*out*/) const {
  const size_t rank = in[0].sizes.size();
  AxisRules rules;
  for (size_t to = 0; to < rank; ++to) {
    rules.push_back(
        independent_axis(order.empty() ? rank - 1 - to : wrap_axis(order[to], in[0].rank()), to));
  }
  return rules;
}

Permute MoveAxis::at_rank(int64_t rank) const {
  const auto moved = static_cast<int64_t>(wrap_axis(from, rank));
  Ints order(static_cast<size_t>(rank));
  std::iota(order.begin(), order.end(), 0);
  order.erase(order.begin() + moved);
  order.insert(order.begin() + static_cast<int64_t>(wrap_axis(to, rank)), moved);
  return {order};
}

Metas Slice::infer(Operands in) const {
  TensorMeta view = in[0];
  for (const auto& [axis, first, length, step] : sliced_axes(in)) {
    view = narrowed(std::move(view), axis, first, length);
    if (!known_at_least(1, length)) view.strides[axis] *= step;
  }
  return view_result(std::move(view));
}

AxisRules Slice::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (const SlicedAxis& sliced : sliced_axes(in))
    set_window(rules[sliced.axis], {sliced.first, sliced.step}, in, out);
  return rules;
}

Metas Expand::infer(Operands in) const {
  return view_result(broadcast_to(in[0], broadcast_shapes(in[0].sizes, in.values(1))));
}

AxisRules Expand::axes(Operands in, const Metas& out) const {
  AxisRules rules = broadcast_axes(in, out, 1);
  for (AxisRule& rule : rules) {
    if (rule.operands.empty()) rule.kind = AxisRule::Kind::kRepeated;
  }
  return rules;
}

Metas Squeeze::infer(Operands in) const {
  const TensorMeta& x = in[0];
  const std::vector<size_t> axes = distinct_axes(in.ints(1), x.rank());
  TensorMeta view = x;
  for (size_t axis = x.sizes.size(); axis-- > 0;) {
    if (!in.has(1)) {
      if (x.sizes[axis] != 1) continue;
    } else if (std::ranges::find(axes, axis) == axes.end()) {
      continue;
    } else if (!require_equal(x.sizes[axis], 1)) {
      refuse("axis ", axis, " of ", x, " must have size 1");
    }
    view.sizes.erase(view.sizes.begin() + static_cast<int64_t>(axis));
    view.strides.erase(view.strides.begin() + static_cast<int64_t>(axis));
  }
  return view_result(std::move(view));
}

AxisRules Squeeze::axes(Operands in, const Metas& out) const { return surviving_axes(in, out); }

Metas Unsqueeze::infer(Operands in) const {
  TensorMeta view = in[0];
  const Ints wanted = in.ints(1);
  std::vector<size_t> axes = distinct_axes(wanted, view.rank() + std::ssize(wanted));
  std::ranges::sort(axes);
  for (const size_t axis : axes) {
    const Dim stride = axis < view.sizes.size() ? view.strides[axis] * view.sizes[axis] : 1;
    view.sizes.insert(view.sizes.begin() + static_cast<int64_t>(axis), 1);
    view.strides.insert(view.strides.begin() + static_cast<int64_t>(axis), stride);
  }
  return view_result(std::move(view));
}

AxisRules Unsqueeze::axes(Operands in, const Metas& out) const { return surviving_axes(in, out); }

Metas Split::infer(Operands in) const {
  constexpr int64_t kMaxParts = int64_t{1} << 16;
  const TensorMeta& x = in[0];
  const size_t index = wrap_axis(axis, x.rank());
  const Dim& size = x.sizes[index];
  if (parts < 1 || parts > kMaxParts)
    refuse("expected 1 to ", kMaxParts, " parts, but got ", parts);
  Shape lengths;
  if (in.has(1)) {
    lengths = in.values(1);
  } else {
    lengths.assign(static_cast<size_t>(parts), (size + (parts - 1)) / parts);
    lengths.back() = size - lengths[0] * (parts - 1);
  }
  Metas results;
  Dim start = 0;
  bool fits = std::ssize(lengths) == parts;
  for (const Dim& length : lengths) {
    fits = fits && require_at_least(length, 0);
    results.push_back(std::move(view_result(narrowed(x, index, start, length))[0]));
    start += length;
  }
  if (!fits || !require_equal(start, size)) {
    refuse("axis ", axis, " of ", x, " cannot be cut into ", parts, " parts of sizes ", lengths);
  }
  return results;
}

AxisRules Split::axes(Operands in, const Metas& out) const {
  const size_t index = wrap_axis(axis, in[0].rank());
  AxisRules rules = same_axes(out);
  rules.erase(rules.begin() + static_cast<int64_t>(index));
  Dim start = 0;
  for (size_t part = 0; part < out.size(); ++part) {
    rules.push_back({AxisRule::Kind::kIndependent, {{0, index}}, {{part, index}}});
    set_window(rules.back(), {start}, in, out);
    start += out[part].sizes[index];
  }
  return rules;
}

Metas Unfold::infer(Operands in) const {
  TensorMeta view = in[0];
  const size_t index = wrap_axis(axis, view.rank());
  if (size < 0 || step < 1 || !require_at_least(view.sizes[index], size)) {
    refuse("axis ", axis, " of ", view, " has no windows of size ", size, " and step ", step);
  }
  view.sizes[index] = (view.sizes[index] - size) / step + 1;
  view.sizes.emplace_back(size);
  view.strides.push_back(in[0].strides[index]);
  view.strides[index] *= step;
  return view_result(std::move(view));
}

AxisRules Unfold::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  rules.pop_back();  // The new axis runs through the taps.
  set_window(rules[wrap_axis(axis, in[0].rank())], {0, step, size}, in, out);
  return rules;
}

}  // namespace revenant::ops
