#include "revenant/graph/streaming/speller.h"

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/functions.h"
#include "revenant/tensor/ops/sizes.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::graph::streaming {

using Mode = ops::Pad::Mode;
using enum symbolic::Relation;

ValueId Speller::declare(Fact fact) {
  offline.graph.values.push_back({fact.meta.dtype, fact.meta.sizes});
  offline.facts.emplace_back(std::move(fact));
  return static_cast<ValueId>(offline.facts.size() - 1);
}

ValueIds Speller::add_many(const Op& op, ValueIds operands, size_t /*result_count*/) {
  while (!operands.empty() && operands.back() == kAbsent) operands.pop_back();
  std::vector<const Fact*> facts;
  for (const ValueId id : operands) facts.push_back(id == kAbsent ? nullptr : &offline.fact(id));
  ValueIds results;
  for (Fact& result : graph::apply(op, facts, 0)) results.push_back(declare(std::move(result)));
  nodes_.push_back({op, std::move(operands), results, {}, name_of(node)});
  return results;
}

ValueId Speller::scalar(double value, DType dtype) { return constant(as_tensor(value, dtype)).id; }

Term Speller::constant(const Tensor& tensor) { return term(declare(Fact::of(tensor))); }

Term Speller::dims(const Shape& values) { return term(add(ops::Sizes{values}, {})); }

Shape Speller::values(size_t index) const {
  if (index >= node.operands.size() || node.operands[index] == kAbsent) return {};
  const std::optional<Shape>& known = offline.fact(node.operands[index]).meta.values;
  if (!known) cannot_stream(node, "has sizes that depend on data");
  return *known;
}

int64_t Speller::number(const Dim& size) {
  const Dim settled = offline.settle(size, node);
  if (settled.is_symbolic()) cannot_stream(node, text("needs ", size, " to be a number"));
  return settled.value();
}

Term Speller::reshaped(Term x, const Shape& sizes) { return x.then(ops::Reshape{}, {dims(sizes)}); }

Term Speller::filled(Term value, const Shape& sizes) {
  return value.then(ops::Full{}, {dims(sizes)});
}

Term Speller::frames(Term x, size_t axis, int64_t start, const Dim& length, int64_t step) {
  const auto along = static_cast<int64_t>(axis);
  if (length.is_symbolic())
    return with_length(x.slice(along, start, INT64_MAX, step), axis, length);
  const int64_t end = start + (length.value() - 1) * step + 1;
  offline.require({sizes(x)[axis], kAtLeast, start < 0 ? -start : end});
  return with_length(x.slice(along, start, start < 0 && end == 0 ? INT64_MAX : end, step), axis,
                     length);
}

Term Speller::with_length(Term x, size_t axis, const Dim& length) {
  Shape exact = sizes(x);
  exact[axis] = length;
  offline.facts[static_cast<size_t>(x.id)] = Fact{TensorMeta::dense(x.dtype(), std::move(exact))};
  return x;
}

int64_t Speller::most_frames(const Dim& count) {
  const std::optional<int64_t> most = offline.time.highest(count);
  if (!most) cannot_stream(node, text("adds ", count, " frames, which has no bound"));
  offline.require({*most, kAtLeast, count});
  return *most;
}

Term Speller::margin(Term x, size_t axis, int64_t count, bool is_before, Mode mode, Term fill) {
  Shape wanted = sizes(x);
  wanted[axis] = count;
  if (mode == Mode::kConstant) return filled(fill.is_present() ? fill : x.number(0), wanted);
  if (mode == Mode::kEdge)
    return frames(x, axis, is_before ? 0 : -1, 1).then(ops::Expand{}, {dims(wanted)});
  if (mode == Mode::kWrap) cannot_stream(node, "wraps the signal's end round to its start");
  return frames(x, axis, is_before ? 1 : -1 - count, count).reversed(static_cast<int64_t>(axis));
}

Term Speller::padded(Term x, size_t axis, int64_t before, const Dim& after, Mode mode, Term fill) {
  const Dim length = sizes(x)[axis] + before + after;
  if (before < 0) x = frames(x, axis, -before, sizes(x)[axis] + before);
  const int64_t most = most_frames(after);
  ValueIds parts;
  if (before > 0) parts.push_back(margin(x, axis, before, true, mode, fill).id);
  parts.push_back(x.id);
  if (most > 0 && mode == Mode::kReflect) {
    // A short signal needs fewer than the most, so zeros stand in for the frames that it lacks.
    offline.require({sizes(x)[axis], kAtLeast, after + 1});
    if (after.is_symbolic()) x = padded(x, axis, most, 0);
  }
  if (most > 0) parts.push_back(margin(x, axis, most, false, mode, fill).id);
  const Term joined = term(add(ops::Concat{static_cast<int64_t>(axis)}, parts));
  return sizes(joined)[axis].same_as(length) ? joined : frames(joined, axis, 0, length);
}

void Speller::give(Term x, size_t result) {
  nodes_.push_back({ops::Identity{}, {x.id}, {node.results[result]}, {}, node.origin});
}

}  // namespace revenant::graph::streaming
