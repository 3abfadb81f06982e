// The stages while they are being built, and how a value of the offline graph gets into one.
// Internal.
#pragma once

#include <deque>
#include <map>

#include "revenant/graph/builder.h"
#include "revenant/graph/streaming/passages.h"
#include "revenant/graph/streaming/pipeline.h"
#include "revenant/tensor/ops/views.h"
#include "revenant/tensor/term.h"

namespace revenant::graph::streaming {

class StageSet {
 public:
  // Keeps references to both.
  StageSet(Offline& offline, const Passages& passages);

  Pipeline& pipeline() { return pipeline_; }
  // With the graphs of the stages. This is of no use afterwards.
  Pipeline finish();

  // The node that messages name from now on.
  void set_node(const Node& node) { node_ = {node.op, {}, {}, {}, node.origin}; }

  size_t add_stage(Stage::When when, const Rate& rate = {});
  Stage& stage(size_t index) { return pipeline_.stages[index]; }
  Builder& builder(size_t stage);
  const Dim& ticks() const { return ticks_; }
  Term dims(size_t stage, const Shape& values);

  Term add_input(size_t stage, const Port& port, const TensorMeta& meta);
  void add_output(size_t stage, const Port& port, Term value);
  size_t add_cell(const TensorMeta& meta);
  Shape settle(const Shape& sizes) { return offline_.settle(sizes, node_); }
  // The dtype and sizes of a value without frames.
  TensorMeta settled_meta(ValueId value);

  // Says that `value` is in a cell once `writer` has run.
  void set_cell(ValueId value, size_t cell, size_t writer);
  // The stage that has a head or a tail at hand, if one does.
  std::optional<size_t> home(ValueId value) const;
  void set_home(ValueId value, size_t stage, Term term);
  // A cell with a value that has no frames, and the stage that fills it.
  std::pair<size_t, size_t> cell_of(ValueId value);

  // A value without frames, or a uniform one with `places` on its time axis, in this stage.
  Term fetch(size_t stage, ValueId value, const Dim& places = 0);
  // Adds `node` to a stage. Operands that `given` has are taken from there, and the rest fetched.
  // Where a size operand has the length of the time axis, it gets `places`.
  std::vector<Term> copy_node(size_t stage, const Node& node, const std::map<size_t, Term>& given,
                              const Dim& places = 0);

 private:
  using Renaming = std::map<ValueId, ValueId>;

  Term known(size_t stage, ValueId value, const Shape& values);
  Term size_operand(size_t stage, const Node& node, ValueId value, const Dim& places);
  std::vector<Block> copy_blocks(size_t stage, const Node& node, Renaming& inner);

  Offline& offline_;
  const Passages& passages_;
  Pipeline pipeline_;
  Dim ticks_;
  Shape symbols_;  // Those of the inputs, apart from time.
  Node node_{ops::Identity{}, {}, {}};
  std::deque<Builder> builders_;
  std::map<ValueId, const Node*> producers_;
  std::map<ValueId, Tensor> weights_;
  std::map<ValueId, std::pair<size_t, size_t>> cells_;
  std::map<ValueId, size_t> homes_;
  // By stage, value and, for a uniform one, its places.
  std::map<std::tuple<size_t, ValueId, std::string>, Term> fetched_;
};

}  // namespace revenant::graph::streaming
