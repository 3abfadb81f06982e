// The graph passes. Give one to rewrite(), or call optimize() for all. Internal.
#pragma once

#include <optional>
#include <unordered_map>

#include "revenant/graph/rewrite.h"

namespace revenant::graph {

// Spells out an op that has a decomposition, down to ops that have none.
std::optional<Patch> decompose(const GraphView& graph, const Node& node);

// Computes a node whose operands are constants, unless its results would take more memory.
std::optional<Patch> fold_constants(const GraphView& graph, const Node& node);

// Drops ops that change nothing, and turns a square into a product.
std::optional<Patch> simplify(const GraphView& graph, const Node& node);

// Replaces a node that repeats an earlier one of its block. An instance serves one rewrite().
class MergeRepeats {
 public:
  std::optional<Patch> operator()(const GraphView& graph, const Node& node);

 private:
  std::unordered_map<size_t, ValueId> first_result_by_hash_;
};

// Finds (x - mean(x)) / sqrt(mean((x - mean(x))^2) + eps) over the last axes, spelled out in small
// ops. Repeats must have been merged.
std::optional<Patch> recognize_layer_norm(const GraphView& graph, const Node& node);

// Folds a batch norm, or a constant factor or term for each channel, into the weight and bias of
// the product, convolution or layer norm before it. Gives nothing if that has other readers.
std::optional<Patch> fold_affine(const GraphView& graph, const Node& node);

// Makes every real weight a nameless constant, which passes may fold.
void freeze_weights(Graph& graph);

// The graph with its weights frozen, after every pass. It has the same inputs, outputs and states,
// and shares the storage of each weight that no pass changed.
Graph optimize(Graph graph);

}  // namespace revenant::graph
