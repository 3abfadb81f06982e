// Proves that a graph keeps the rows of a batch apart, or finds where it does not. Internal.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "revenant/graph/batch_rows.h"

namespace revenant::graph {

struct BatchProof {
  // What holds of all outputs and next states together, at every size of the batch.
  RowVerdict verdict = RowVerdict::kApart;
  // Unless they are apart: the node, and what it does.
  std::string reason;

  struct Output {
    std::optional<int64_t> inner;  // As in RowPlace, if the rows could be followed this far.
    bool holds_data = false;
  };
  std::vector<Output> outputs;
};

// `signature` has the dtype and sizes of each input, then of each state, and the values of those
// that are fixed. Each holds the symbol `batch`, which has a maximum, row after row; or else is
// common to all rows, which a state cannot be.
BatchProof prove_rows_apart(const Graph& graph, std::span<const TensorMeta> signature,
                            const Dim& batch);

}  // namespace revenant::graph
