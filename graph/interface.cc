#include "revenant/graph/interface.h"

#include <algorithm>

namespace revenant::graph {

void check_next_state(const State& state, const TensorMeta& now, const TensorMeta& next) {
  if (now.dtype != next.dtype ||
      !std::ranges::equal(at_length(state, now.sizes, 0), at_length(state, next.sizes, 0),
                          symbolic::require_equal)) {
    fail(ErrorKind::kGuard, "state ", quote(state.name), " is ", now, ", but its next value, ",
         quote(state.next_name), ", is ", next,
         now.dtype == next.dtype && now.rank() == next.rank() && !state.growth
             ? ". Declare a cache with with_growing_state, or with convert's --grow or --slide."
             : "");
  }
}

void check_bound(const State& state, const Shape& sizes) {
  if (!state.growth || sizes[state.growth->axis] <= state.growth->bound) return;
  fail(ErrorKind::kLimit, "state ", quote(state.name), " would be ", sizes, ", but axis ",
       state.growth->axis, " may grow only to ", state.growth->bound,
       ". Start it shorter, reset it, or let it slide.");
}

Shape at_length(const State& state, Shape sizes, const Dim& length) {
  if (state.growth && state.growth->axis < sizes.size()) sizes[state.growth->axis] = length;
  return sizes;
}

}  // namespace revenant::graph
