#include "revenant/graph/interface.h"

#include <algorithm>

namespace revenant::graph {

void check_next_state(const State& state, const TensorMeta& now, const TensorMeta& next) {
  if (now.dtype != next.dtype ||
      !std::ranges::equal(now.sizes, next.sizes, symbolic::require_equal)) {
    fail(ErrorKind::kGuard, "state ", quote(state.name), " is ", now, ", but its next value, ",
         quote(state.next_name), ", is ", next);
  }
}

}  // namespace revenant::graph
