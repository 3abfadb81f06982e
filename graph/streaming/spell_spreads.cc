// Ops in which a frame adds to several later ones: transposed convolution, overlap-add and
// resampling. Each becomes a window over what the latest frames contribute.
#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/graph/streaming/spell_out.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/resize.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::graph::streaming {
namespace {

// Sums `taps` [..., frames, taps], each laid at `window`, into [..., length].
Term spread(Speller& out, Term taps, const AxisWindow& window, const Dim& length) {
  const size_t axis = out.sizes(taps).size() - 2;
  const int64_t hop = window.stride;
  const int64_t reach = (window.extent() - 1) / hop;
  const Term spans =
      out.padded(taps, axis, reach, reach).then(ops::Unfold{static_cast<int64_t>(axis), reach + 1});
  Term sum;
  for (int64_t tap = 0; tap < window.taps;) {
    const int64_t count = window.dilation == 1 ? std::min(hop, window.taps - tap) : 1;
    const int64_t age = tap * window.dilation / hop;
    const int64_t phase = tap * window.dilation % hop;
    Term part =
        spans.slice(-1, reach - age, reach - age + 1).squeeze(-1).slice(-1, tap, tap + count);
    if (count < hop) part = part.pad(-1, phase, hop - phase - count, 0);
    sum = sum.is_present() ? sum + part : part;
    tap += count;
  }
  Shape sizes = out.sizes(sum);
  sizes.pop_back();
  sizes.back() *= hop;
  const int64_t start = out.number(window.start);
  return out.padded(out.reshaped(sum, sizes), axis, start, length - sizes.back() - start);
}

// The weights by which a resize ties one frame to its neighbours, and the first one's offset.
struct Response {
  Tensor weights;
  int64_t offset = 0;
  bool is_steady = true;  // Whether the other frames have the same.
};

// Tries the op on a short signal, away from its ends.
Response response_of(ops::Resize op, const Rate& factor) {
  constexpr int64_t kMiddle = 3;
  const int64_t from = (2 * kMiddle + 1) * factor.per;
  op.resized = {0};
  if (!op.scales.empty())
    op.scales = {static_cast<double>(factor.frames) / static_cast<double>(factor.per)};
  const Tensor impulses = eq(unsqueeze(arange(from), 1), arange(from)).to(kFloat32);
  const Tensors operands{impulses,
                         tensor_of_values(kInt64, {1}, Shape{(2 * kMiddle + 1) * factor.frames})};
  const Tensor matrix = fold(op, operands, INT64_MAX).at(0);
  const Tensor line = select(matrix, factor.per == 1 ? 1 : 0, kMiddle).contiguous();
  const std::vector<float> weights = line.to_vector<float>();
  const auto counts = [](float weight) { return weight != 0; };
  const int64_t first = std::ranges::find_if(weights, counts) - weights.begin();
  const int64_t end = weights.rend() - std::find_if(weights.rbegin(), weights.rend(), counts);
  // In float32, 41 * (1 / 41) is less than 1. If rounding picks the frame before at any frame, it
  // does so at frame 1.
  const Tensor picks = argmax(matrix, 1);
  const bool is_steady = op.mode != ops::Resize::Mode::kNearest ||
                         all(eq(slice(picks, 0, 0, -2 * factor.frames) + factor.per,
                                slice(picks, 0, factor.frames, -factor.frames)))
                             .item<bool>();
  return {slice(line, 0, first, end).clone(), first - kMiddle * factor.frames * factor.per,
          is_steady};
}

// The whole factor by which the node stretches or shrinks time, in the same way at every frame.
Rate resize_factor(Speller& out, const ops::Resize& op, size_t axis, size_t index) {
  using enum ops::Resize::Coordinates;
  constexpr int64_t kMostStretch = 4096;
  constexpr int64_t kMostShrink = 256;
  const Dim from = out.sizes(out.operand(0))[axis];
  const Dim to = out.result_sizes()[axis];
  const std::optional<Rate> before = out.offline.time.rate(from);
  const std::optional<Rate> after = out.offline.time.rate(to);
  const Rate factor = before && after ? after->times(before->per, before->frames) : Rate{0, 0};
  const bool is_exact = (to * factor.per).same_as(from * factor.frames);
  const bool has_scale = !op.scales.empty() && op.coordinates != kHalfPixelSymmetric;
  const bool is_steady =
      has_scale ? static_cast<float>(op.scales[index] * static_cast<double>(factor.per)) ==
                      static_cast<float>(factor.frames)
                : is_exact;
  if (!is_steady || op.coordinates == kAlignCorners || op.coordinates == kAlignScaledCorners ||
      op.coordinates == kTfCropAndResize || out.operand(ops::Resize::kScales).is_present())
    cannot_stream(out.node, "places its frames by the whole signal's length");
  if ((factor.frames != 1 && factor.per != 1) || factor.frames > kMostStretch ||
      factor.per > kMostShrink || op.antialias || op.exclude_outside) {
    cannot_stream(out.node, text("is not a plain resampling by a whole factor, from 1/",
                                 kMostShrink, " to ", kMostStretch));
  }
  return factor;
}

Term resize_others(Speller& out, ops::Resize op, size_t index) {
  const Term x = out.operand(0);
  Shape sizes = out.values(ops::Resize::kSizes);
  const auto place = static_cast<int64_t>(index);
  sizes.erase(sizes.begin() + place);
  op.resized.erase(op.resized.begin() + place);
  if (!op.scales.empty()) op.scales.erase(op.scales.begin() + place);
  const Term resized = sizes.empty() ? x : x.then(op, {out.dims(sizes)});
  const bool is_scaled = std::ranges::any_of(op.scales, [](double scale) { return scale != 1; });
  return is_scaled || !same_shape(out.sizes(resized), out.sizes(x)) ? resized : x;
}

}  // namespace

Term spell_overlap_add(Speller& out, size_t axis) {
  const Shape sizes = out.sizes(out.operand(0));
  if (axis + 1 == sizes.size()) return {};
  // The frames that it adds up are not those of time.
  if (axis + 2 < sizes.size()) return out.term(out.node.op.decompose(out, out.node.operands)[0]);
  return spread(out, out.operand(0),
                {0, out.node.op.as<ops::OverlapAdd>()->hop, out.number(sizes.back())},
                out.result_sizes().back());
}

// The taps along time become output channels, so each frame is multiplied once.
Term spell_conv_transpose(Speller& out, size_t axis) {
  const std::optional<AxisRule> rule = out.offline.rule(out.node, {0, axis});
  ops::ConvTranspose op = *out.node.op.as<ops::ConvTranspose>();
  if (!rule || rule->kind != AxisRule::Kind::kSpread) return {};
  const size_t count = out.result_sizes().size() - 2;
  const auto along = static_cast<int64_t>(axis);
  op.window.strides.resize(count, 1);
  op.window.dilations.resize(count, 1);
  op.window.strides[axis - 2] = op.window.dilations[axis - 2] = 1;
  if (!op.window.pads.empty()) op.window.pads[axis - 2] = op.window.pads[axis - 2 + count] = 0;
  if (!op.output_padding.empty()) op.output_padding[axis - 2] = 0;

  Shape sizes = out.sizes(out.operand(1));
  sizes[1] *= std::exchange(sizes[axis], 1);
  const Term weight = out.reshaped(out.operand(1).move_axis(along, 2), sizes);
  const Term products = out.operand(0).then(op, {weight});
  sizes = out.sizes(products);
  sizes[1] = out.result_sizes()[1];
  sizes.insert(sizes.begin() + 2, rule->window.taps);
  const Term taps = out.reshaped(products, sizes).move_axis(along + 1, -1).move_axis(2, -1);
  const Term sum = spread(out, taps, rule->window, out.result_sizes()[axis]).move_axis(-1, along);
  if (!out.operand(2).is_present()) return sum;
  Shape channels(count + 1, 1);
  channels[0] = sizes[1];
  return sum + out.reshaped(out.operand(2), channels);
}

Term spell_resize(Speller& out, size_t axis) {
  if (out.offline.rule(out.node, {0, axis})) return {};
  ops::Resize op = *out.node.op.as<ops::Resize>();
  const int64_t rank = std::ssize(out.result_sizes());
  const auto along = static_cast<int64_t>(axis);
  for (int64_t i = 0; out.node.op.as<ops::Resize>()->resized.empty() && i < rank; ++i)
    op.resized.push_back(i);
  const auto is_time = [&](int64_t listed) { return wrap_axis(listed, rank) == axis; };
  const auto index =
      static_cast<size_t>(std::ranges::find_if(op.resized, is_time) - op.resized.begin());
  const Rate factor = resize_factor(out, op, axis, index);
  const Response response = response_of(op, factor);
  if (!response.is_steady) {
    cannot_stream(out.node, text("repeats frames unevenly, as float32 rounds at a factor of ",
                                 factor.frames, " (repeat_interleave is even)"));
  }
  const Tensor& weights = response.weights;
  const int64_t offset = response.offset;
  const int64_t taps = weights.size(0).value();
  const Dim length = out.result_sizes()[axis];
  const Term x = resize_others(out, op, index).move_axis(along, -1);
  const auto last = static_cast<size_t>(rank - 1);
  const bool is_nearest = op.mode == ops::Resize::Mode::kNearest;
  if (!is_nearest && !is_floating_point(x.dtype())) cannot_stream(out.node, "blends integers");
  const auto weighted = [&](Term frames) {
    return is_nearest ? frames.expand({taps}) : frames * out.constant(weights).to(x.dtype());
  };
  // Past the ends, the op repeats the first and the last frame.
  constexpr auto kEdge = ops::Pad::Mode::kEdge;
  if (factor.per == 1) {
    const int64_t before = std::max<int64_t>(offset + taps - 1, 0) / factor.frames;
    const int64_t after = std::max<int64_t>(factor.frames - 1 - offset, 0) / factor.frames;
    const Term frames = weighted(out.padded(x, last, before, after, kEdge).unsqueeze({-1}));
    return spread(out, frames, {offset - before * factor.frames, factor.frames, taps}, length)
        .move_axis(-1, along);
  }
  const Dim reach = offset + (length - 1) * factor.per + taps - out.sizes(x)[last];
  const Term spans =
      out.padded(x, last, -offset, std::max<int64_t>(out.most_frames(reach), 0), kEdge)
          .then(ops::Unfold{-1, taps, factor.per});
  return weighted(out.with_length(spans, last, length))
      .reduce(ops::ReduceKind::kSum, {-1})
      .move_axis(-1, along);
}

}  // namespace revenant::graph::streaming
