// The ops that only move frames. spell_windows.cc and spell_spreads.cc have the others.
#include "revenant/graph/streaming/spell_out.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/composite/signals.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/resize.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/ops/windows.h"

namespace revenant::graph::streaming {
namespace {

using Producers = std::map<ValueId, const Node*>;

// The axes that an operand lists, or else the first `count`.
std::vector<size_t> listed_axes(const Speller& out, size_t operand, size_t count) {
  std::vector<size_t> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  const Shape listed = out.values(operand);
  for (size_t i = 0; i < listed.size(); ++i)
    axes[i] = wrap_axis(listed[i].value(), std::ssize(out.result_sizes()));
  return axes;
}

// The starts, ends, axes and steps of a slice, with one axis set apart.
struct Bounds {
  Bounds(const Speller& out, size_t first_operand, size_t apart) {
    const Shape starts = out.values(first_operand);
    const Shape ends = out.values(first_operand + 1);
    const Shape steps = out.values(first_operand + 3);
    const std::vector<size_t> axes = listed_axes(out, first_operand + 2, starts.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      Lists& lists = axes[i] == apart ? along : across;
      lists[0].push_back(starts[i]);
      lists[1].push_back(ends[i]);
      lists[2].emplace_back(axes[i]);
      lists[3].push_back(steps.empty() ? 1 : steps[i]);
    }
  }

  using Lists = std::array<Shape, 4>;
  Lists along;
  Lists across;
};

Term with_bounds(Speller& out, const Op& op, ValueIds operands, const Bounds::Lists& lists) {
  for (const Shape& list : lists) operands.push_back(out.dims(list).id);
  return out.term(out.add(op, std::move(operands)));
}

Term sliced(Speller& out, Term x, const Bounds::Lists& lists) {
  return lists[0].empty() ? x : with_bounds(out, ops::Slice{}, {x.id}, lists);
}

Term spell_slice(Speller& out, size_t axis) {
  Bounds bounds(out, 1, axis);
  for (Shape& list : bounds.across) list = out.offline.settle(list, out.node);
  const Term x = sliced(out, out.operand(0), bounds.across);
  if (bounds.along[0].empty()) return x;
  return out.with_length(sliced(out, x, bounds.along), axis, out.result_sizes()[axis]);
}

// As much of a table, such as one of positions, as there are frames.
Term spell_table_slice(Speller& out, size_t axis) {
  const AxisWindow window = out.offline.rule(out.node, {0, axis}).value().window;
  const Dim start = out.number(window.start);
  const Dim& length = out.result_sizes()[axis];
  const Term places = out.dims({start}).then(
      ops::Arange{}, {out.dims({start + length * window.stride}), out.dims({window.stride})});
  return sliced(out, out.operand(0), Bounds(out, 1, axis).across)
      .gather(static_cast<int64_t>(axis), out.with_length(places, 0, length));
}

Term spell_slice_scatter(Speller& out, size_t axis) {
  const AxisRule rule = out.offline.rule(out.node, {0, axis}).value();
  if (rule.kind != AxisRule::Kind::kOverwritten || rule.window.stride != 1) return {};
  const Bounds bounds(out, 2, axis);
  const Term base = out.operand(0);
  const Term old = sliced(out, base, bounds.along);
  const Term fresh =
      bounds.across[0].empty()
          ? out.operand(1).then(ops::Expand{}, {out.dims(out.sizes(old))})
          : with_bounds(out, ops::SliceScatter{}, {old.id, out.operand(1).id}, bounds.across);
  const Dim start = rule.window.start;
  const Dim rest = out.sizes(base)[axis] - start - out.sizes(old)[axis];
  const Time& time = out.offline.time;
  ValueIds parts;
  if (time.grows(start)) {
    parts.push_back(out.frames(base, axis, 0, start).id);
  } else if (const int64_t count = out.number(start); count > 0) {
    parts.push_back(out.frames(base, axis, 0, count).id);
  }
  parts.push_back(fresh.id);
  if (time.grows(rest)) {
    parts.push_back(out.frames(base, axis, out.number(start + out.sizes(old)[axis]), rest).id);
  } else if (const int64_t count = out.number(rest); count > 0) {
    parts.push_back(out.frames(base, axis, -count, count).id);
  }
  return out.term(out.add(ops::Concat{static_cast<int64_t>(axis)}, parts));
}

Term spell_pad(Speller& out, size_t axis) {
  const Shape pads = out.values(1);
  const std::vector<size_t> axes = listed_axes(out, 3, pads.size() / 2);
  Term x = out.operand(0);
  Shape before;
  Shape after;
  Shape others;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim& first = pads[i];
    const Dim& last = pads[i + axes.size()];
    if (first.same_as(0) && last.same_as(0)) continue;
    if (axes[i] == axis) {
      x = out.padded(x, axis, out.number(first), last, out.node.op.as<ops::Pad>()->mode,
                     out.operand(2));
      continue;
    }
    before.push_back(first);
    after.push_back(last);
    others.emplace_back(axes[i]);
  }
  if (others.empty()) return x;
  before.insert(before.end(), after.begin(), after.end());
  return x.then(out.node.op, {out.dims(before), out.operand(2), out.dims(others)});
}

// Frames that are picked by number lie near the start or near the end.
Term spell_gather(Speller& out, size_t axis) {
  const Term x = out.operand(0);
  const Term indices = out.operand(1);
  const std::optional<Shape> places = out.offline.fact(indices.id).meta.values;
  if (wrap_axis(out.node.op.as<ops::Gather>()->axis, std::ssize(out.sizes(x))) != axis || !places ||
      places->empty())
    return {};
  Ints numbers;
  for (const Dim& place : *places)
    numbers.push_back(
        out.number(out.offline.time.grows(place) ? place - out.sizes(x)[axis] : place));
  const auto [lowest, highest] = std::ranges::minmax(numbers);
  if (lowest < 0 && highest >= 0) return {};
  for (int64_t& number : numbers) number -= lowest;
  return out.frames(x, axis, lowest, highest - lowest + 1)
      .then(out.node.op, {out.reshaped(out.dims(to_shape(numbers)), out.sizes(indices))});
}

// Padding that is written as a concatenation, with as many frames as make up a multiple.
Term spell_concat(Speller& out, size_t axis, const Producers& producers) {
  ValueIds parts = out.node.operands;
  const Dim last = out.offline.sizes(parts.back())[axis];
  const Time& time = out.offline.time;
  if (time.grows(last) || time.settled(last) || !producers.contains(parts.back())) return {};
  const Node& maker = *producers.at(parts.back());
  const bool repeats_one_frame =
      maker.op.as<ops::Full>() != nullptr ||
      ((maker.op.as<ops::Expand>() != nullptr || maker.op.as<ops::Tile>() != nullptr) &&
       out.offline.sizes(maker.operands[0]).size() == out.result_sizes().size() &&
       out.offline.settle(out.offline.sizes(maker.operands[0])[axis], maker).same_as(1));
  if (!repeats_one_frame) return {};
  Shape counts = out.offline.fact(maker.operands[1]).meta.values.value();
  if (counts.size() != out.result_sizes().size()) return {};
  counts[axis] = out.most_frames(last);
  parts.back() = out.with_length(out.term(maker.operands[0]).then(maker.op, {out.dims(counts)}),
                                 axis, counts[axis])
                     .id;
  return out.frames(out.term(out.add(out.node.op, parts)), axis, 0, out.result_sizes()[axis]);
}

bool spell_split(Speller& out, size_t axis) {
  const Term x = out.operand(0);
  if (wrap_axis(out.node.op.as<ops::Split>()->axis, std::ssize(out.sizes(x))) != axis) return false;
  Dim start = 0;
  for (size_t i = 0; i < out.node.results.size(); ++i) {
    const Dim length = out.offline.sizes(out.node.results[i])[axis];
    const Term part =
        x.slice(static_cast<int64_t>(axis), out.dims({start}), out.dims({start + length}));
    out.give(out.with_length(part, axis, length), i);
    start += length;
  }
  return true;
}

Term spell_along(Speller& out, size_t axis) {
  const Op& op = out.node.op;
  if (op.as<ops::Slice>() != nullptr) return spell_slice(out, axis);
  if (op.as<ops::SliceScatter>() != nullptr) return spell_slice_scatter(out, axis);
  if (op.as<ops::Pad>() != nullptr) return spell_pad(out, axis);
  if (op.as<ops::Gather>() != nullptr) return spell_gather(out, axis);
  if (op.as<ops::Conv>() != nullptr) return spell_conv(out, axis);
  if (op.as<ops::Pool>() != nullptr) return spell_pool(out, axis);
  if (op.as<ops::ConvTranspose>() != nullptr) return spell_conv_transpose(out, axis);
  if (op.as<ops::OverlapAdd>() != nullptr) return spell_overlap_add(out, axis);
  if (op.as<ops::Resize>() != nullptr) return spell_resize(out, axis);
  return {};
}

bool spell(Speller& out, const Producers& producers) {
  const Node& node = out.node;
  if (!node.blocks.empty() || node.operands.empty()) return false;
  const std::optional<size_t> from = out.offline.time_axis(node.operands[0]);
  const std::optional<size_t> to = out.offline.time_axis(node.results[0]);
  if (from && node.op.as<ops::Split>() != nullptr) return spell_split(out, *from);
  Term result;
  if (to && node.op.as<ops::Concat>() != nullptr) {
    result = spell_concat(out, *to, producers);
  } else if (from) {
    result = spell_along(out, *from);
  } else if (to && node.op.as<ops::Slice>() != nullptr) {
    result = spell_table_slice(out, *to);
  }
  if (result.is_present()) out.give(result);
  return result.is_present();
}

}  // namespace

void spell_out(Offline& offline) {
  const std::vector<Node> old = std::exchange(offline.graph.nodes, {});
  std::vector<Node> nodes;
  Producers producers;
  for (const Node& node : old) {
    Speller out(offline, node, nodes);
    if (!spell(out, producers)) nodes.push_back(node);
    producers[node.results[0]] = &node;
  }
  offline.graph.nodes = std::move(nodes);
  offline.drop_unneeded_nodes();
}

}  // namespace revenant::graph::streaming
