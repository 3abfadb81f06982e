// Convolution and pooling along time, as padding and then windows that need none.
#include <cmath>

#include "revenant/graph/streaming/spell_out.h"
#include "revenant/tensor/ops/linear_algebra.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::graph::streaming {
namespace {

// The frames before and after the signal that its windows reach.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;
};

std::optional<AxisWindow> sliding(const Speller& out, size_t axis) {
  const std::optional<AxisRule> rule = out.offline.rule(out.node, {0, axis});
  if (!rule || rule->kind != AxisRule::Kind::kWindowed) return std::nullopt;
  return rule->window;
}

Margins margins_of(Speller& out, size_t axis, const AxisWindow& window) {
  const int64_t start = out.number(window.start);
  const Dim reach = start + (out.result_sizes()[axis] - 1) * window.stride + window.extent();
  return {-start, std::max<int64_t>(out.most_frames(reach - out.sizes(out.operand(0))[axis]), 0)};
}

// `window` with no padding on `axis`, and that of the others spelled out. `pads` gives a spatial
// axis's counts from its sizes before and after.
ops::Window unpadded(Speller& out, ops::Window window, size_t axis, const auto& pads) {
  const Shape sizes = out.sizes(out.operand(0));
  const size_t count = sizes.size() - 2;
  Ints counts = window.pads;
  counts.resize(2 * count);
  for (size_t i = 0; i < count; ++i) {
    if (i + 2 == axis) {
      counts[i] = counts[i + count] = 0;
    } else if (window.padding != ops::Window::Padding::kExplicit) {
      std::tie(counts[i], counts[i + count]) =
          pads(i, out.number(sizes[i + 2]), out.number(out.result_sizes()[i + 2]));
    }
  }
  window.pads = std::move(counts);
  window.padding = ops::Window::Padding::kExplicit;
  window.strides.resize(count, 1);
  window.dilations.resize(count, 1);
  return window;
}

// [a, b, ...] with taps on `from` as [a, b * taps, ...].
Term taps_as_channels(Speller& out, Term x, size_t from) {
  x = x.move_axis(static_cast<int64_t>(from), 2);
  Shape sizes = out.sizes(x);
  sizes[1] *= sizes[2];
  sizes.erase(sizes.begin() + 2);
  return out.reshaped(x, sizes);
}

// A convolution along time alone is a product with each window's frames, one after another. That is
// how queues hold them, so nothing is transposed.
Term as_product(Speller& out, Term padded, const AxisWindow& window) {
  const Term weight = out.operand(1);
  const Shape sizes = out.sizes(weight);
  const Dim depth = sizes[1] * sizes[2];
  const Dim length = out.result_sizes()[2];
  const Term taps =
      out.with_length(padded.then(ops::Unfold{2, window.extent(), window.stride}), 2, length)
          .slice(-1, 0, INT64_MAX, window.dilation)
          .permute({2, 0, 3, 1});
  return out.reshaped(taps, {length, out.result_sizes()[0], depth})
      .then(ops::Linear{},
            {out.reshaped(weight.move_axis(1, 2), {sizes[0], depth}), out.operand(2)})
      .move_axis(0, 2);
}

// A long filter with few outputs is faster as a convolution, which fills vectors along time.
bool suits_product(const Speller& out, const ops::Conv& op) {
  constexpr int64_t kFewOutputs = 4;
  constexpr int64_t kLongFilter = 256;
  const Shape& weight = out.offline.sizes(out.node.operands[1]);
  return op.groups == 1 && weight.size() == 3 && !product(weight).is_symbolic() &&
         (weight[0] >= kFewOutputs || weight[1] * weight[2] <= kLongFilter);
}

// The share of each window that an average counts.
Term counted_share(Speller& out, const ops::Pool& op, size_t axis, const Margins& margins) {
  const size_t count = op.kernel.size();
  const size_t index = axis - 2;
  const bool is_explicit = op.window.padding == ops::Window::Padding::kExplicit;
  Margins counted;
  if (op.count_include_pad) {
    const int64_t stated = op.window.pads.empty() ? 0 : op.window.pads[index + count];
    counted = {margins.before, is_explicit ? std::min(stated, margins.after) : margins.after};
  }
  Shape sizes(count + 2, 1);
  sizes[axis] = out.sizes(out.operand(0))[axis] + counted.before + counted.after;
  ops::Pool share{ops::Pool::Kind::kAverage, Ints(count, 1), {Ints(count, 1), Ints(count, 1)}};
  share.kernel[index] = op.kernel[index];
  share.window.strides[index] = op.window.stride(index);
  share.window.dilations[index] = op.window.dilation(index);
  const Term ones = out.filled(out.operand(0).number(1), sizes);
  return out.with_length(
      out.padded(ones, axis, margins.before - counted.before, margins.after - counted.after)
          .then(share),
      axis, out.result_sizes()[axis]);
}

}  // namespace

Term spell_conv(Speller& out, size_t axis) {
  const std::optional<AxisWindow> window = sliding(out, axis);
  const ops::Conv& old = *out.node.op.as<ops::Conv>();
  const bool is_product = axis == 2 && suits_product(out, old);
  if (!window) {
    const bool is_pointwise = is_product && out.offline.rule(out.node, {0, axis});
    return is_pointwise ? as_product(out, out.operand(0), {}) : Term();
  }
  const Margins margins = margins_of(out, axis, *window);
  const Dim length = out.result_sizes()[axis];
  Term weight = out.operand(1);
  const auto pads = [&](size_t i, int64_t from, int64_t to) {
    const int64_t kernel = out.number(out.sizes(weight)[i + 2]);
    return std::pair(old.window.pad_before(i, from, to, kernel),
                     old.window.pad_after(i, from, to, kernel));
  };
  ops::Conv op{unpadded(out, old.window, axis, pads), old.groups};
  Term x = out.padded(out.operand(0), axis, margins.before, margins.after);
  if (is_product) return as_product(out, x, *window);
  // A step must not touch the frames between taps that are far apart.
  if (window->extent() > 2 * window->taps) {
    const Term spans = out.with_length(
        x.then(ops::Unfold{static_cast<int64_t>(axis), window->extent(), window->stride}), axis,
        length);
    x = taps_as_channels(out, spans.slice(-1, 0, INT64_MAX, window->dilation), out.sizes(x).size());
    weight = taps_as_channels(out, weight.unsqueeze({static_cast<int64_t>(axis)}), axis + 1);
    op.window.strides[axis - 2] = op.window.dilations[axis - 2] = 1;
  }
  return out.with_length(x.then(op, {weight, out.operand(2)}), axis, length);
}

Term spell_pool(Speller& out, size_t axis) {
  const std::optional<AxisWindow> window = sliding(out, axis);
  const ops::Pool& old = *out.node.op.as<ops::Pool>();
  if (!window || old.indices != ops::Pool::Indices::kNone) return {};
  const Margins margins = margins_of(out, axis, *window);
  const bool is_padded = margins.before > 0 || margins.after > 0;
  const bool is_max = old.kind == ops::Pool::Kind::kMax;
  const Term x = out.operand(0);
  if (is_padded && !is_floating_point(x.dtype())) cannot_stream(out.node, "pads integers");
  ops::Pool op = old;
  op.window = unpadded(out, old.window, axis, [&](size_t i, int64_t from, int64_t to) {
    return std::pair(old.pad_before(i, from, to), old.pad_after(i, from, to));
  });
  const Term padded = out.padded(x, axis, margins.before, margins.after, ops::Pad::Mode::kConstant,
                                 x.number(is_max && is_padded ? -INFINITY : 0));
  const Term pooled = out.with_length(padded.then(op), axis, out.result_sizes()[axis]);
  if (is_max || !is_padded || (old.count_include_pad && !old.ceil_mode)) return pooled;
  return pooled / counted_share(out, old, axis, margins);
}

}  // namespace revenant::graph::streaming
