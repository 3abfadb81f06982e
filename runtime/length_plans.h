// Plans, ready to run, for every value of some sizes up to their maxima. Internal.
#pragma once

#include <list>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/plan/ranges.h"
#include "revenant/runtime/plan/runner.h"

namespace revenant::runtime {

class LengthPlans {
 public:
  // A plan for the lengths in `ranges` that meet its guards.
  struct Variant {
    std::shared_ptr<const plan::Plan> plan;
    plan::Ranges ranges;
    std::optional<plan::Runner> runner = std::nullopt;
  };

  // Keeps a reference to the planner. There may be no symbols.
  LengthPlans(plan::Planner& planner, plan::Ranges symbols);
  // It points into itself, which only a move keeps valid.
  LengthPlans(LengthPlans&&) = default;
  LengthPlans& operator=(LengthPlans&&) = default;

  // Each signature below may hold the symbols, and each list of lengths has a value for each.

  // Adds a plan for exactly these lengths.
  plan::Outcome add(const plan::Signature& signature, std::span<const int64_t> lengths);
  // Adds plans for the lengths that have none. Call add() first.
  void cover(const plan::Signature& signature);
  // Adds plans that are quicker at the shorter of the lengths that are covered.
  void refine(const plan::Signature& signature);
  // Gives each plan a runner. No more may be added. Keeps a reference to the queue.
  void allocate(Queue& queue);

  // The first is the one that was added first.
  std::list<Variant>& variants() { return variants_; }
  const std::list<Variant>& variants() const { return variants_; }
  // The bytes of the largest plan's arenas.
  int64_t total_bytes() const;
  // The plan for `lengths`, or null. Real-time.
  Variant* find(std::span<const int64_t> lengths);
  // With the lengths that find() was last given.
  const symbolic::Bindings& bindings() const { return bindings_; }

 private:
  plan::Outcome add_variant(const plan::Signature& signature, const plan::Ranges& ranges,
                            bool is_refinement);
  // These two are at `bindings_`.
  Variant* search();
  plan::Ranges up_to_lengths(plan::Ranges ranges) const;

  plan::Planner* planner_;
  plan::Ranges symbols_;
  symbolic::Bindings bindings_;
  std::vector<int64_t*> lengths_;    // Each symbol's value in `bindings_`.
  std::list<Variant> variants_;      // Where several serve, the first wins.
  std::vector<Variant*> by_length_;  // What search() gives for the shortest lengths of one symbol.
};

}  // namespace revenant::runtime
