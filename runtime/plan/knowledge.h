// What is known of a graph's values while one signature is planned.
#pragma once

#include <optional>
#include <vector>

#include "revenant/graph/facts.h"
#include "revenant/graph/shape_values.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/plan/draft.h"
#include "revenant/runtime/plan/length_functions.h"

namespace revenant::plan {

struct Known {
  graph::Fact fact = {};
  size_t buffer = Ref::kAbsent;  // Absent for a constant, and for values that are only symbolic.
  bool is_deferred = false;      // It cannot be planned, so the interpreter computes it.
  // Set if it follows from the length alone, though `fact` does not say how.
  std::optional<LengthFunctions::Id> function = std::nullopt;
};

// The routines of a graph and of its blocks share one.
struct Knowledge {
  graph::Binder binder;
  std::vector<Known> known;  // By value.
  const graph::ShapeValues& shape_values;
  LengthFunctions length_functions = {};

  Known& at(ValueId id) { return known[static_cast<size_t>(id)]; }
  const TensorMeta& meta(ValueId id) { return at(id).fact.meta; }
  bool is_deferred(ValueId id) { return id != kAbsent && at(id).is_deferred; }
};

}  // namespace revenant::plan
