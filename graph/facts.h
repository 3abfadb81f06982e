// Applying one op to what is known of its operands. Inference and planning share this. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// What is known of a value before running.
struct Fact {
  TensorMeta meta;
  Tensor constant = {};  // Real and on the CPU, if the whole value is known.

  static Fact of(const Tensor& tensor);
  // It is a constant if `meta` has values, and all are numbers.
  static Fact of(TensorMeta meta);
  // The constant true, with no axes.
  static Fact of_true();
};

// Whether `meta` is that of a small integer tensor, whose values are followed where they are known.
bool can_hold_values(const TensorMeta& meta);

// The op's results. Those that follow from constants are computed, unless that would make a tensor
// of more than `allowed_bytes` that is also larger than its operands together. So a quantised
// weight is not widened.
std::vector<Fact> apply(const Op& op, std::span<const Fact* const> operands, int64_t allowed_bytes);

// The results of apply() on real tensors, or none if it would not compute them. An op that refuses
// its operands gives none too: its node may be in a branch that never runs.
Tensors fold(const Op& op, std::span<const Tensor> operands, int64_t allowed_bytes);

// Throws kFormat unless the op gave as many results as the node has.
void check_result_count(const Node& node, size_t count);

}  // namespace revenant::graph
