// Reading a loop's block, and copying parts of it into a patch.
#pragma once

#include <unordered_map>

#include "revenant/graph/loops.h"
#include "revenant/graph/patch.h"
#include "revenant/tensor/term.h"

namespace revenant::graph {

// A GraphView knows only the nodes of the block that a pass is in. This adds those of a loop there.
class LoopBody {
 public:
  LoopBody(const GraphView& view, const Node& loop);

  // Whether the value is defined before the loop.
  bool is_outer(ValueId id) const { return !makers_.contains(id); }
  // The node in the block that makes the value, or null.
  const Node* maker(ValueId id) const { return is_outer(id) ? nullptr : makers_.at(id); }
  // Undefined if it is not a constant.
  Tensor constant(ValueId id) const;
  // The elements of a short constant of indices.
  std::optional<Ints> integers(ValueId id) const;

  const GraphView& graph;
  const Node& node;
  const Block& block;
  LoopLayout layout;

 private:
  std::unordered_map<ValueId, const Node*> makers_;  // Null for the block's inputs.
};

// Tells which of a patch's values stands for each of the graph's.
class Copier {
 public:
  Copier(const GraphView& graph, Patch& patch) : graph_(graph), patch_(patch) {}

  // What the value has been set to; or else the value itself, tapped.
  ValueId get(ValueId id);
  ValueIds get(std::span<const ValueId> ids);
  Term term(ValueId id) { return {&patch_.builder, get(id)}; }
  void set(ValueId id, ValueId in_patch) { copies_[id] = in_patch; }
  // Gives `block` an input that stands for the value.
  ValueId add_input(Block& block, ValueId id);
  // Adds a node like this one, with its blocks.
  void copy(const Node& node);
  // Adds a node with one block, whose outputs from `first_result` on give its results' dtypes.
  ValueIds add_loop(const Op& op, ValueIds operands, Block block, size_t first_result);

 private:
  const GraphView& graph_;
  Patch& patch_;
  std::unordered_map<ValueId, ValueId> copies_;
};

// What a node reads, through its blocks too. None is absent.
ValueIds values_read(const Node& node);

}  // namespace revenant::graph
