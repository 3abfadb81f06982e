#include "revenant/tensor/ops/movement.h"

#include <array>
#include <numeric>

#include "revenant/base/text.h"
#include "revenant/tensor/ops/checks.h"
#include "revenant/tensor/ops/common_axes.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {
namespace {

using symbolic::require_at_least;
using symbolic::require_equal;

void check_one_element(const TensorMeta& value) {
  if (!require_equal(value.numel(), 1)) refuse("the value must have one element, but is ", value);
}

// The one element of `value`, seen at `sizes`.
TensorMeta repeated(const TensorMeta& value, const Shape& sizes) {
  TensorMeta scalar = TensorMeta::dense(value.dtype, {});
  scalar.offset = value.offset;
  return broadcast_to(scalar, sizes);
}

// The operands of the Slice that gives the part of `whole` that a SliceScatter writes.
std::vector<const TensorMeta*> slice_operands(Operands in, const TensorMeta& whole) {
  std::vector<const TensorMeta*> slice = {&whole};
  for (size_t i = 2; i < in.size(); ++i) slice.push_back(in.has(i) ? &in[i] : nullptr);
  return slice;
}

TensorMeta scattered_part(Operands in, const TensorMeta& whole) {
  return Slice{}.infer(slice_operands(in, whole))[0];
}

// What is left of x after negative pads crop it, and the padding that each axis then gets.
struct Padding {
  TensorMeta kept;
  Shape before;
  Shape after;
  Shape shifts;  // How far each axis's elements move: `before`, or minus what is cropped there.
};

Padding resolve_padding(Operands in) {
  const TensorMeta& x = in[0];
  const Shape& pads = in.values(1);
  Ints axes = in.ints(3);
  if (!in.has(3)) {
    axes.resize(x.sizes.size());
    std::iota(axes.begin(), axes.end(), 0);
  }
  if (pads.size() != 2 * axes.size()) {
    refuse("expected ", 2 * axes.size(), " pads for ", x, ", but got ", pads);
  }
  const Shape zeros(x.sizes.size());
  Padding padding{x, zeros, zeros, zeros};
  const std::vector<size_t> wrapped = distinct_axes(axes, x.rank());
  for (size_t i = 0; i < wrapped.size(); ++i) {
    const size_t axis = wrapped[i];
    const Dim& before = pads[i];
    const Dim& after = pads[i + wrapped.size()];
    padding.shifts[axis] = before;
    padding.before[axis] = max(before, 0);
    padding.after[axis] = max(after, 0);
    const Dim start = padding.before[axis] - before;
    const Dim length = x.sizes[axis] - start - (padding.after[axis] - after);
    if (!require_at_least(length, 0)) refuse("the pads ", pads, " crop more than all of ", x);
    padding.kept = narrowed(std::move(padding.kept), axis, start, length);
  }
  return padding;
}

// Fills `count` places on one side of the `length` that start at `start`, from those already
// filled.
void extend(Moves& moves, Pad::Mode mode, const TensorMeta& region, size_t axis, const Dim& start,
            const Dim& length, Dim count, bool is_before) {
  if (count.same_as(0)) return;
  const bool repeats_edge = mode == Pad::Mode::kEdge || length == 1;
  const Dim period = mode == Pad::Mode::kReflect ? length - 1 : length;
  Dim edge = is_before ? start : start + length - 1;
  // The pattern repeats with this period, so each round can copy twice as much as the last.
  for (Dim reach = period;; reach *= 2) {
    const bool is_last = repeats_edge || count <= reach;
    const Dim step = is_last ? count : reach;
    const Dim target = is_before ? edge - step : edge + 1;
    TensorMeta from;
    if (repeats_edge) {
      from = narrowed(region, axis, edge, step);
      from.strides[axis] = 0;
    } else if (mode == Pad::Mode::kReflect) {
      from = narrowed(region, axis, edge * 2 - target, step);
      from.strides[axis] = -from.strides[axis];
    } else {
      from = narrowed(region, axis, is_before ? target + reach : target - reach, step);
    }
    moves.push_back({Move::kFromResult, std::move(from), narrowed(region, axis, target, step)});
    if (is_last) return;
    edge += is_before ? -step : step;
    count -= step;
  }
}

}  // namespace

Metas Copy::infer(Operands in) const { return dense_result(in[0].dtype, in[0].sizes); }

AxisRules Copy::axes(Operands /*in*/, const Metas& out) const { return same_axes(out); }

Moves Copy::moves(Operands in, const TensorMeta& result) const { return {{0, in[0], result}}; }

Metas Assign::infer(Operands in) const {
  check_same_dtype(in[0], in[1]);
  broadcast_to(in[1], in[0].sizes);
  if (overlaps_itself(in[0])) {
    refuse(in[0], " with strides ", in[0].strides,
           " has elements that share memory, as after expand(). Write to a clone() instead.");
  }
  TensorMeta result = in[0];
  result.is_view = true;
  return {result};
}

AxisRules Assign::axes(Operands in, const Metas& out) const { return broadcast_axes(in, out); }

Moves Assign::moves(Operands in, const TensorMeta& result) const {
  return {{1, broadcast_to(in[1], result.sizes), result}};
}

Metas Full::infer(Operands in) const {
  check_one_element(in[0]);
  return dense_result(in[0].dtype, in.values(1));
}

AxisRules Full::axes(Operands /*in*/, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (AxisRule& rule : rules) rule = {AxisRule::Kind::kRepeated, {}, rule.results};
  return rules;
}

Moves Full::moves(Operands in, const TensorMeta& result) const {
  return {{0, repeated(in[0], result.sizes), result}};
}

Metas Concat::infer(Operands in) const {
  const size_t index = wrap_axis(axis, in[0].rank());
  Shape sizes = in[0].sizes;
  for (size_t i = 1; i < in.size(); ++i) {
    const TensorMeta& part = in[i];
    check_same_dtype(in[0], part);
    bool fits = part.sizes.size() == sizes.size();
    for (size_t other = 0; fits && other < sizes.size(); ++other) {
      if (other == index) continue;
      fits = require_equal(sizes[other], part.sizes[other]);
      if (!part.sizes[other].is_symbolic()) sizes[other] = part.sizes[other];
    }
    if (!fits)
      refuse("part ", i, " is ", part, ", but must match ", in[0], " except on axis ", axis);
    sizes[index] += part.sizes[index];
  }
  return dense_result(in[0].dtype, std::move(sizes));
}

AxisRules Concat::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (size_t index = 0; index < rules.size(); ++index) {
    for (size_t part = 1; part < in.size(); ++part) rules[index].operands.push_back({part, index});
  }
  rules[wrap_axis(axis, out[0].rank())].kind = AxisRule::Kind::kJoined;
  return rules;
}

Moves Concat::moves(Operands in, const TensorMeta& result) const {
  const size_t index = wrap_axis(axis, result.rank());
  Moves moves;
  Dim start = 0;
  for (size_t i = 0; i < in.size(); ++i) {
    moves.push_back({i, in[i], narrowed(result, index, start, in[i].sizes[index])});
    start += in[i].sizes[index];
  }
  return moves;
}

Metas SliceScatter::infer(Operands in) const {
  check_same_dtype(in[0], in[1]);
  broadcast_to(in[1], scattered_part(in, in[0]).sizes);
  return dense_result(in[0].dtype, in[0].sizes);
}

AxisRules SliceScatter::axes(Operands in, const Metas& /*out*/) const {
  const TensorMeta part = scattered_part(in, in[0]);
  AxisRules rules = Slice{}.axes(slice_operands(in, in[0]), {part});
  const size_t added = rules.size() - in[1].sizes.size();
  for (size_t axis = 0; axis < rules.size(); ++axis) {
    AxisRule& rule = rules[axis];
    if (rule.kind == AxisRule::Kind::kWindowed) rule.kind = AxisRule::Kind::kOverwritten;
    if (axis >= added) tie_unless_broadcast(rule, in, {1, axis - added}, part.sizes[axis]);
  }
  return rules;
}

Moves SliceScatter::moves(Operands in, const TensorMeta& result) const {
  const TensorMeta part = scattered_part(in, result);
  return {{0, in[0], result}, {1, broadcast_to(in[1], part.sizes), part}};
}

Metas Tile::infer(Operands in) const {
  Shape sizes = in[0].sizes;
  const Shape& repeats = in.values(1);
  if (repeats.size() != sizes.size())
    refuse("expected a count for each axis of ", in[0], ", but got ", repeats);
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!require_at_least(repeats[axis], 0)) refuse("a count is negative in ", repeats);
    sizes[axis] *= repeats[axis];
  }
  return dense_result(in[0].dtype, std::move(sizes));
}

AxisRules Tile::axes(Operands in, const Metas& out) const {
  AxisRules rules = same_axes(out);
  for (size_t axis = 0; axis < rules.size(); ++axis) {
    if (in.values(1)[axis].same_as(1)) continue;
    rules[axis].kind = AxisRule::Kind::kRepeated;
    if (in[0].sizes[axis].same_as(1)) rules[axis].operands.clear();
  }
  return rules;
}

Moves Tile::moves(Operands in, const TensorMeta& result) const {
  const TensorMeta& x = in[0];
  Move move{0, TensorMeta::dense(x.dtype, {}), TensorMeta::dense(x.dtype, {})};
  move.from.offset = x.offset;
  move.to.offset = result.offset;
  const auto add_axis = [&](const Dim& size, const Dim& from_stride, const Dim& to_stride) {
    if (size.same_as(1)) return;
    move.from.sizes.push_back(size);
    move.from.strides.push_back(from_stride);
    move.to.strides.push_back(to_stride);
  };
  for (size_t axis = 0; axis < x.sizes.size(); ++axis) {
    add_axis(in.values(1)[axis], 0, result.strides[axis] * x.sizes[axis]);
    add_axis(x.sizes[axis], x.strides[axis], result.strides[axis]);
  }
  if (move.from.sizes.size() > kMaxRank)
    fail(ErrorKind::kLimit, "tile: too many axes repeat in ", x);
  move.to.sizes = move.from.sizes;
  return {move};
}

EnumNames enum_names(Pad::Mode /*mode*/) {
  using enum Pad::Mode;
  static constexpr auto kNames = std::to_array<EnumName>({
      {kConstant, "constant"},
      {kReflect, "reflect"},
      {kEdge, "edge"},
      {kWrap, "wrap"},
  });
  return kNames;
}

Metas Pad::infer(Operands in) const {
  check_same_dtype(in[0], in[2]);
  check_one_element(in[2]);
  const Padding padding = resolve_padding(in);
  Shape sizes = padding.kept.sizes;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const Dim added = padding.before[axis] + padding.after[axis];
    if (mode != Mode::kConstant && !added.same_as(0) && !require_at_least(sizes[axis], 1)) {
      refuse("axis ", axis, " of ", in[0], " is empty, so it cannot be padded in mode ",
             name_of(mode));
    }
    sizes[axis] += added;
  }
  return dense_result(in[0].dtype, std::move(sizes));
}

AxisRules Pad::axes(Operands in, const Metas& out) const {
  const Shape shifts = resolve_padding(in).shifts;
  AxisRules rules = same_axes(out);
  for (size_t axis = 0; axis < rules.size(); ++axis)
    set_window(rules[axis], {-shifts[axis]}, in, out);
  return rules;
}

Moves Pad::moves(Operands in, const TensorMeta& result) const {
  const Padding padding = resolve_padding(in);
  const Shape& lengths = padding.kept.sizes;
  TensorMeta region = result;
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    region.offset += padding.before[axis] * result.strides[axis];
    region.sizes[axis] = lengths[axis];
  }
  Moves moves = {{0, padding.kept, region}};
  // The filled region grows one axis at a time, so corners come from edges.
  for (size_t axis = lengths.size(); axis-- > 0;) {
    const Dim& before = padding.before[axis];
    const Dim& after = padding.after[axis];
    region.offset -= before * result.strides[axis];
    region.sizes[axis] = result.sizes[axis];
    if (mode != Mode::kConstant) {
      extend(moves, mode, region, axis, before, lengths[axis], before, true);
      extend(moves, mode, region, axis, before, lengths[axis], after, false);
      continue;
    }
    for (const TensorMeta& border : {narrowed(region, axis, 0, before),
                                     narrowed(region, axis, before + lengths[axis], after)}) {
      if (!border.sizes[axis].same_as(0))
        moves.push_back({2, repeated(in[2], border.sizes), border});
    }
  }
  return moves;
}

}  // namespace revenant::ops
