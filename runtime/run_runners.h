// The runners of the plans that a session's run() has used lately. Internal.
#pragma once

#include <list>
#include <memory>
#include <vector>

#include "revenant/runtime/evaluator.h"
#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/plan/runner.h"

namespace revenant::runtime {

// Setting a runner up takes about as long as a small model's call, so calls that alternate between
// plans keep theirs. All share one arena.
class RunRunners {
 public:
  struct Held {
    std::shared_ptr<const plan::Plan> plan;
    plan::Runner runner;
    std::vector<Evaluator::NodeTime> tail_times;
  };

  // Keeps references to both.
  RunRunners(const plan::Planner& planner, Queue& queue) : planner_(planner), queue_(queue) {}

  // Makes this the current plan. If it throws, the current one stays.
  void take(const std::shared_ptr<const plan::Plan>& plan);

  bool empty() const { return held_.empty(); }
  Held& current() { return held_.front(); }
  const Held& current() const { return held_.front(); }

 private:
  const plan::Planner& planner_;
  Queue& queue_;
  Storage arena_;
  std::list<Held> held_;  // The latest first.
};

}  // namespace revenant::runtime
