// Names for the places among a loop's operands, results, and block's inputs and outputs. Internal.
//
//         operands, and the block's inputs          the block's outputs
//   Loop  trip count or iteration, condition, C...  condition, C..., items...
//   Scan  C..., sequences or one item of each...    C..., items...
//
// C are the carried values. The results of both are C..., then the items, stacked.
#pragma once

#include <cstddef>
#include <span>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// Each method that takes a list gives a part of it. The list may be of values, or of anything
// that is kept in the same order, such as tensors.
struct LoopLayout {
  // For a Loop only.
  static constexpr size_t kTripCount = 0;      // Among the operands.
  static constexpr size_t kIteration = 0;      // Among the block's inputs.
  static constexpr size_t kCondition = 1;      // Among both.
  static constexpr size_t kNextCondition = 0;  // Among the block's outputs.

  bool is_scan = false;
  size_t carried = 0;

  // Of a Loop or a Scan.
  static LoopLayout of(const Node& node) {
    if (const auto* scan = node.op.as<Scan>()) return {true, static_cast<size_t>(scan->carried)};
    return {false, node.operands.size() - LoopLayout().first_carried_input()};
  }

  size_t first_carried_input() const { return is_scan ? 0 : kCondition + 1; }
  size_t first_sequence() const { return first_carried_input() + carried; }
  size_t first_carried_output() const { return is_scan ? 0 : kNextCondition + 1; }
  size_t first_item() const { return first_carried_output() + carried; }

  // Of the operands, or of the block's inputs.
  auto carried_inputs(auto&& list) const {
    return std::span(list).subspan(first_carried_input(), carried);
  }
  auto sequences(auto&& list) const { return std::span(list).subspan(first_sequence()); }

  // Of the block's outputs.
  auto carried_outputs(auto&& list) const {
    return std::span(list).subspan(first_carried_output(), carried);
  }
  auto items(auto&& list) const { return std::span(list).subspan(first_item()); }

  // Of the results.
  auto carried_results(auto&& list) const { return std::span(list).first(carried); }
  auto stacked(auto&& list) const { return std::span(list).subspan(carried); }
};

// One item of a sequence, which must have an axis.
inline TensorMeta item_of(const TensorMeta& sequence) {
  return TensorMeta::dense(sequence.dtype, {sequence.sizes.begin() + 1, sequence.sizes.end()});
}

// `length` items along a new first axis.
inline TensorMeta stacked(const TensorMeta& item, const Dim& length) {
  Shape sizes = item.sizes;
  sizes.insert(sizes.begin(), length);
  return TensorMeta::dense(item.dtype, std::move(sizes));
}

}  // namespace revenant::graph
