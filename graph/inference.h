// Running a graph on metadata. Internal.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "revenant/graph/facts.h"
#include "revenant/graph/graph.h"

namespace revenant::graph {

// Fills in the sizes of all computed values from those of the inputs, as far as they can be told.
// Where nothing can, a value keeps the sizes that it had. If `strict`, a node outside any block
// whose rule refuses its operands is an error; otherwise its results stay unknown.
void infer_sizes(Graph& graph, bool strict = false);

// All that inference found out.
struct InferredFacts {
  // By value. Nothing where even the rank is unknown.
  std::vector<std::optional<Fact>> facts;
  // What each node's rule could not prove of its operands' sizes, and so took for granted.
  std::multimap<const Node*, symbolic::Guard> assumptions;
};

// infer_sizes(), for a caller that goes on to reason about the graph.
// The symbol called `guided` keeps its example, which decides what its range leaves open.
InferredFacts infer_facts(Graph& graph, std::string_view guided = {});

// If `op` computes small integer tensors from operands whose values are known, perhaps
// symbolically, sets the results' `values`. This is what carries sizes through shape arithmetic.
void propagate_values(const Op& op, Operands operands, std::span<TensorMeta> results);

// The metadata of a real tensor, with its values if it is a small one of integers.
TensorMeta meta_with_values(const Tensor& tensor);

}  // namespace revenant::graph
