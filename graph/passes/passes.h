// The graph passes. Give one to rewrite(), or call optimize() for all. Internal.
#pragma once

#include <optional>
#include <unordered_map>

#include "revenant/graph/rewrite.h"

namespace revenant::graph {

// Spells out an op that has a decomposition, down to ops that have none. Arithmetic on a narrow
// dtype gets its casts.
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

// Finds SiLU, hard-swish and GELU, spelled out as x times a gate.
std::optional<Patch> recognize_activation(const GraphView& graph, const Node& node);

// Turns a product of an embedding's rows and constant weights into an embedding, if that is small.
std::optional<Patch> fold_embedding(const GraphView& graph, const Node& node);

// Folds a batch norm, or a constant factor or term for each channel, into the weight and bias of
// the product, convolution or layer norm before it. Gives nothing if that has other readers.
std::optional<Patch> fold_affine(const GraphView& graph, const Node& node);

// Turns a product of dequantised operands into one of integers, and merges the dynamic quantisation
// around an integer product into it.
std::optional<Patch> fuse_quantized(const GraphView& graph, const Node& node);

// Takes from a loop what it carries unchanged, and what nothing reads.
std::optional<Patch> prune_loop(const GraphView& graph, const Node& node);

// Gives a trip count to a Loop that only compares counters with limits. One that steps through
// tensors, for as long as sizes say, becomes a Scan.
std::optional<Patch> count_loop(const GraphView& graph, const Node& node);

// Each moves out of a Scan what does not depend on its carried values, to be done for all steps at
// once. The first leaves the products, by which recognize_cell knows a cell.
std::optional<Patch> hoist_inputs(const GraphView& graph, const Node& node);
std::optional<Patch> hoist_products(const GraphView& graph, const Node& node);

// Turns a Scan whose body is an ordinary RNN, GRU or LSTM cell into that layer.
std::optional<Patch> recognize_cell(const GraphView& graph, const Node& node);

// PyTorch exports atan2(y, x) as a choice among atan(y / x) and its half turns, which is NaN at the
// origin. This gives 0 there again. It changes a result, so only the ONNX importer runs it.
std::optional<Patch> restore_atan2(const GraphView& graph, const Node& node);

// Runs the passes above that are for loops.
void optimize_loops(Graph& graph);

// Makes every real weight a nameless constant, which passes may fold.
void freeze_weights(Graph& graph);

// The graph with its weights frozen, after every pass. It has the same inputs, outputs and states,
// and shares the storage of each weight that no pass changed.
Graph optimize(Graph graph);
// The same, but the ops that `stays_whole` picks are not decomposed.
Graph optimize(Graph graph, absl::FunctionRef<bool(const Op&)> stays_whole);

}  // namespace revenant::graph
