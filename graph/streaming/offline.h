// The graph to convert, with every size as a function of the signal's length. Internal.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "revenant/graph/facts.h"
#include "revenant/graph/graph.h"
#include "revenant/graph/streaming/time_symbol.h"
#include "revenant/tensor/axis_rule.h"

namespace revenant::graph::streaming {

// Nodes whose results are known are left out of it, so it is not a graph that could run.
struct Offline {
  // Optimises `source`, which must be marked as streaming, and infers its sizes.
  explicit Offline(const Graph& source);

  const Fact& fact(ValueId value) const { return facts[static_cast<size_t>(value)].value(); }
  const Shape& sizes(ValueId value) const { return fact(value).meta.sizes; }
  // Whether inference found its elements, perhaps as symbols.
  bool is_known(ValueId value) const;
  // The axis that grows with the signal. Nothing if none does, or several.
  std::optional<size_t> time_axis(ValueId value) const;

  AxisRules rules(const Node& node) const;
  // The first rule that has this axis of an operand.
  std::optional<AxisRule> rule(const Node& node, AxisOf operand) const;

  // What `size` is for every long signal; shorter ones are refused when they end.
  Dim settle(const Dim& size, const Node& node);
  Shape settle(const Shape& sizes, const Node& node);
  void require(const symbolic::Guard& guard);

  void drop_unneeded_nodes();

  Time time;
  Graph graph;
  std::vector<std::optional<Fact>> facts;
  // What must hold of the whole signal's length.
  std::vector<symbolic::Guard> guards;
  int64_t longest = INT64_MAX;

 private:
  void infer_for(const Graph& whole, const DimRange& range);
  void infer();
  void flatten(std::vector<Node>& nodes, std::vector<Node>& flat,
               const std::multimap<const Node*, symbolic::Guard>& assumptions);
};

// The operands that are present, and what its blocks read.
ValueIds values_read(const Node& node);

// Throws. `reason` goes on from the node's name.
[[noreturn]] void cannot_stream(const Node& node, std::string_view reason);

}  // namespace revenant::graph::streaming
