// Keeps a model's weights apart from everything that a caller can reach. Internal.
#pragma once

#include <cstdint>
#include <memory>

#include "revenant/graph/graph.h"
#include "revenant/graph/program.h"
#include "revenant/runtime/plan/weight_pages.h"

namespace revenant::runtime {

// The program's graph, on contiguous CPU weights that no module, caller or file can reach. Those
// that only `program` holds are taken over, and the rest are copied. Throws if a copy would expand
// a weight past `memory_bytes`.
graph::Graph with_own_weights(Program program, int64_t memory_bytes);

// `graph`, as with_own_weights() gave it, on copies of its weights. Each is made when it is first
// read.
Program with_lazy_copies(graph::Graph graph, const std::shared_ptr<plan::WeightPages>& pages);

}  // namespace revenant::runtime
