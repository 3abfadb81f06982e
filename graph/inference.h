// Running a graph on metadata. Internal.
#pragma once

#include <span>
#include <vector>

#include "revenant/graph/graph.h"

namespace revenant::graph {

// Fills in the sizes of all computed values from those of the inputs, as far as they can be told.
// Where nothing can, a value keeps the sizes that it had. If `strict`, a node outside any block
// whose rule refuses its operands is an error; otherwise its results stay unknown.
void infer_sizes(Graph& graph, bool strict = false);

// If `op` computes small integer tensors from operands whose values are known, perhaps
// symbolically, sets the results' `values`. This is what carries sizes through shape arithmetic.
void propagate_values(const Op& op, Operands operands, std::span<TensorMeta> results);

// The metadata of a real tensor, with its values if it is a small one of integers.
TensorMeta meta_with_values(const Tensor& tensor);

}  // namespace revenant::graph
