#include "revenant/runtime/run_runners.h"

#include <algorithm>

namespace revenant::runtime {

void RunRunners::take(const std::shared_ptr<const plan::Plan>& plan) {
  if (const auto found = std::ranges::find(held_, plan, &Held::plan); found != held_.end())
    return held_.splice(held_.begin(), held_, found);
  const size_t bytes = plan->routine->arena_bytes;
  const bool grows = !arena_.defined() || arena_.nbytes() < bytes;
  const Storage arena = grows ? Storage::allocate(bytes, planner_.graph().device) : arena_;
  held_.push_front({plan, plan::Runner(*plan->routine, planner_.options(), arena, queue_),
                    std::vector<Evaluator::NodeTime>(plan->tail ? plan->tail->nodes.size() : 0)});
  arena_ = arena;
  // The others would keep the smaller arena alive.
  const size_t most = grows ? 1 : std::max<size_t>(planner_.options().max_plans, 1);
  while (held_.size() > most) held_.pop_back();
}

}  // namespace revenant::runtime
