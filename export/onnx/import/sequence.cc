#include "revenant/export/onnx/import/sequence.h"

#include <algorithm>
#include <array>

#include "revenant/base/file_io.h"
#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/movement.h"
#include "revenant/tensor/ops/reductions.h"
#include "revenant/tensor/ops/views.h"

namespace revenant::onnx {
namespace {

using Piece = Sequence::Piece;

const Sequence& sequence_input(NodeReader& node, size_t index) {
  const Sequence* sequence = node.sequence_of(node.any_input(index));
  if (sequence == nullptr) bad_format("input ", index, " must be a sequence");
  return *sequence;
}

// A sequence of which every item is known.
const Sequence& readable_input(NodeReader& node) {
  const Sequence& sequence = sequence_input(node, 0);
  if (sequence.carried_in != kAbsent)
    fail(ErrorKind::kUnsupported, printable(node.def().op_type),
         " of a sequence that its Loop carries");
  return sequence;
}

// The place that an input names among single tensors, if it is a constant. -1 if it is absent.
std::optional<size_t> known_place(NodeReader& node, size_t input, const Sequence& sequence,
                                  size_t places) {
  if (sequence.chunks || sequence.carried_in != kAbsent ||
      std::ranges::any_of(sequence.pieces, &Piece::is_stack))
    return std::nullopt;
  int64_t place = -1;
  if (node.optional_input(input) != kAbsent) {
    const Tensor given = node.constant_input(input);
    if (!given.defined() || given.numel() != 1) return std::nullopt;
    place = given.item<int64_t>();
  }
  const int64_t from_start = place < 0 ? place + std::ssize(sequence.pieces) : place;
  if (from_start < 0 || static_cast<size_t>(from_start) >= places)
    bad_format("position ", place, " is outside its sequence of ", sequence.pieces.size());
  return from_start;
}

[[noreturn]] void refuse_place(const NodeReader& node) {
  fail(ErrorKind::kUnsupported, printable(node.def().op_type),
       " at a place that only running tells");
}

ValueIds empty(NodeReader& node) {
  return {node.add_sequence({dtype_attribute(node, "dtype", kFloat32)})};
}

ValueIds construct(NodeReader& node) {
  Sequence sequence{node.dtype(node.input(0))};
  for (const ValueId item : node.inputs()) sequence.pieces.push_back({item});
  return {node.add_sequence(std::move(sequence))};
}

ValueIds insert(NodeReader& node) {
  Sequence sequence = sequence_input(node, 0);
  const ValueId item = node.input(1);
  std::optional<size_t> place = sequence.pieces.size();
  if (node.optional_input(2) != kAbsent)
    place = known_place(node, 2, sequence, sequence.pieces.size() + 1);
  if (!place || sequence.chunks) refuse_place(node);
  sequence.dtype = node.dtype(item);
  sequence.pieces.insert(sequence.pieces.begin() + static_cast<int64_t>(*place), {item});
  return {node.add_sequence(std::move(sequence))};
}

ValueIds erase(NodeReader& node) {
  Sequence sequence = readable_input(node);
  const std::optional<size_t> place = known_place(node, 1, sequence, sequence.pieces.size());
  if (!place) refuse_place(node);
  sequence.pieces.erase(sequence.pieces.begin() + static_cast<int64_t>(*place));
  return {node.add_sequence(std::move(sequence))};
}

ValueIds at(NodeReader& node) {
  const Sequence& sequence = readable_input(node);
  const Term position = node.term(1);
  if (const std::optional<size_t> place = known_place(node, 1, sequence, sequence.pieces.size()))
    return {node.add(ops::Identity{}, {sequence.pieces[*place].value})};
  if (!sequence.chunks)
    return {join(node, sequence.pieces, 0, true).gather(0, position.reshape({})).id};
  const auto& [whole, axis, all_borders] = *sequence.chunks;
  const Term borders{&node, all_borders};
  const Term start = borders.slice(0, 0, -1).gather(0, position.flat());
  return {Term{&node, whole}
              .slice(axis, start, borders.slice(0, 1, INT64_MAX).gather(0, position.flat()))
              .id};
}

ValueIds length(NodeReader& node) {
  const Sequence& sequence = readable_input(node);
  Term count{&node, node.list({0})};
  if (sequence.chunks) count = Term{&node, sequence.chunks->borders}.size(0) - 1;
  for (const Piece& piece : sequence.pieces)
    count = piece.is_stack ? count + Term{&node, piece.value}.size(0) : count + 1;
  return {count.reshape({}).id};
}

ValueIds concat(NodeReader& node) {
  const Sequence& sequence = readable_input(node);
  const int64_t axis = node.axis(node.required<int64_t>("axis"));
  const bool stacks = node.flag("new_axis");
  if (!sequence.chunks) return {join(node, sequence.pieces, axis, stacks).id};
  if (stacks || axis != sequence.chunks->axis)
    fail(ErrorKind::kUnsupported,
         "ConcatFromSequence of chunks along another axis than they were split on");
  return {node.add(ops::Identity{}, {sequence.chunks->whole})};
}

ValueIds split(NodeReader& node) {
  const Term x = node.term(0);
  const int64_t axis = node.axis(0);
  const bool keeps_axis = node.flag("keepdims", true);
  const Term given = node.optional_term(1);
  if (!given.is_present()) {
    const Term stack = x.move_axis(axis, 0);
    return {node.add_sequence(
        {x.dtype(),
         {{(keeps_axis ? stack.unsqueeze({axis < 0 ? axis : axis + 1}) : stack).id, true}}})};
  }
  // One length is repeated until it covers the axis. A list of lengths covers it at once.
  const Term lengths = given.to(kInt64).flat();
  const Term covered =
      lengths.reduce(ops::ReduceKind::kSum, {}, true).apply(ops::BinaryKind::kMaximum, 1);
  const Term size = x.size(axis);
  const Term repeats = ((size + covered - 1) / covered).apply(ops::BinaryKind::kMaximum, 1);
  const Term ends = lengths.then(ops::Tile{}, {repeats}).then(ops::CumSum{}, {x.list({0})});
  const Term borders = x.list({0, ends.apply(ops::BinaryKind::kMinimum, size)});
  return {node.add_sequence({x.dtype(), {}, Sequence::Chunks{x.id, axis, borders.id}})};
}

// An optional is known to be there or not when the model is read, as no input can be one.
ValueIds has_element(NodeReader& node) {
  return {node.scalar(node.any_input(0) != kAbsent ? 1 : 0, kBool)};
}

ValueIds same_element(NodeReader& node) {
  if (node.any_input(0) == kAbsent) fail(ErrorKind::kUnsupported, "an empty Optional");
  return node.convert_as("Identity", {node.any_input(0)});
}

constexpr auto kOperators = std::to_array<Operator>({
    {"ConcatFromSequence", concat},
    {"Optional", same_element, "Not an empty one"},
    {"OptionalGetElement", same_element},
    {"OptionalHasElement", has_element},
    {"SequenceAt", at},
    {"SequenceConstruct", construct},
    {"SequenceEmpty", empty},
    {"SequenceErase", erase, "At a constant position"},
    {"SequenceInsert", insert, "At the end, or at a constant position"},
    {"SequenceLength", length},
    {"SplitToSequence", split},
});

// A stack's items end to end along one of their axes.
Term end_to_end(Term stack, int64_t axis) {
  const int64_t first = axis < 0 ? axis - 1 : axis;
  const int64_t end = axis == -1 ? INT64_MAX : first + 2;
  const Term moved = stack.move_axis(0, first);
  return moved.reshape({moved.sizes(0, first), moved.count(first, end), moved.sizes(end)});
}

}  // namespace

Term join(Composer& out, const std::vector<Piece>& pieces, int64_t axis, bool stacks) {
  if (pieces.empty()) bad_format("its sequence is empty");
  ValueIds parts;
  for (const Piece& piece : pieces) {
    const Term part{&out, piece.value};
    if (piece.is_stack) {
      parts.push_back((stacks ? part.move_axis(0, axis) : end_to_end(part, axis)).id);
    } else {
      parts.push_back((stacks ? part.unsqueeze({axis}) : part).id);
    }
  }
  return {&out,
          parts.size() == 1 ? out.add(ops::Identity{}, parts) : out.add(ops::Concat{axis}, parts)};
}

Operators sequence_operators() { return kOperators; }

}  // namespace revenant::onnx
