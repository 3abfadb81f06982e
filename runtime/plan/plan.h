// A program made ready for one signature. Immutable, and shared by any number of sessions.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "revenant/graph/schedule.h"
#include "revenant/graph/shape_values.h"
#include "revenant/graph/symbols.h"
#include "revenant/runtime/plan/obstacle.h"
#include "revenant/runtime/plan/routine.h"

namespace revenant::plan {

// The dtype and sizes of each input, then of each state; with `values` for an input that is taken
// as a constant. A symbol's example is its largest value.
using Signature = Metas;

// The nodes that cannot be planned, as when their sizes depend on data. The interpreter runs them
// after the routine.
struct Tail {
  std::vector<graph::Node> nodes;
  Obstacle obstacle;  // Of the first of them.
  std::optional<graph::Schedule> schedule;
  graph::Binder binder;
  std::vector<std::pair<ValueId, Tensor>> constants;
};

struct Plan {
  Signature signature;
  // Its slots are the inputs, the states, then `results`.
  std::shared_ptr<const Routine> routine;
  // With no tail these are the graph's live_out(); with one, what the tail and the caller need of
  // it.
  ValueIds result_ids;
  Metas results;
  std::optional<Tail> tail;
  // What must hold of the signature's symbols.
  std::vector<symbolic::Guard> guards;
};

// Makes the plans of one model, and keeps the latest. Any threads may share it.
class Planner {
 public:
  // Keeps a reference to the graph, whose weights are on the CPU and never change. It must have
  // been through graph::optimize().
  Planner(const graph::Graph& graph, const Options& options);
  // For another graph of the same model, which may have weights in common with it.
  Planner(const graph::Graph& graph, const Planner& sibling, std::vector<Overlay> overlays);

  // The plan; or why there is none, as when the signature breaks a guard or some op's rule. With a
  // `leader`, it does not count as one of the latest, and is kept for as long as that plan is.
  std::variant<std::shared_ptr<const Plan>, Obstacle> try_plan(const Signature& signature,
                                                               const Plan* leader = nullptr);
  // The same, but throws where there is none.
  std::shared_ptr<const Plan> plan(const Signature& signature);
  // For a caller who can do without: a new plan that has no tail and is not kept. Null if there is
  // none, or if its sizes need tables that would take long to fill.
  std::shared_ptr<const Plan> plan_if_cheap(const Signature& signature);

  // Whether the values of this input, at these sizes, decide a size or a branch.
  bool is_decisive(size_t input, const Shape& sizes) const;
  // Whether a plan reads this input in host memory.
  bool is_on_host(size_t input) const;
  const graph::Graph& graph() const { return context_.graph; }
  const Abilities& abilities() const { return context_.abilities; }
  const Options& options() const { return context_.options; }
  const std::shared_ptr<WeightPages>& weight_pages() const { return context_.weights.pages(); }

 private:
  // One of the latest plans, and those that it leads.
  struct Recent {
    std::shared_ptr<const Plan> plan;
    std::vector<std::shared_ptr<const Plan>> followers = {};
  };

  Outcome make(Plan& plan, int64_t most_table_work);
  void keep(const std::shared_ptr<const Plan>& plan, const Plan* leader);

  struct Shared {
    WeightStore weights;
    std::mutex mutex;
  };

  std::shared_ptr<Shared> shared_;
  Context context_;
  graph::ShapeValues shape_values_;
  std::list<Recent> recent_;
  // By signature, so that sessions share a plan for as long as any holds it.
  std::map<std::string, std::weak_ptr<const Plan>> made_;
};

}  // namespace revenant::plan
