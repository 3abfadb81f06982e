// Plans, ready to run, for every value of one size up to a maximum. Internal.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "revenant/runtime/plan/plan.h"
#include "revenant/runtime/plan/runner.h"

namespace revenant::runtime {

class LengthPlans {
 public:
  // A plan for the lengths from `lowest` to `highest` that meet its guards.
  struct Variant {
    std::shared_ptr<const plan::Plan> plan;
    int64_t lowest = 0;
    int64_t highest = 0;
    std::optional<plan::Runner> runner = std::nullopt;
  };

  // Without a symbol, there is one length: 0. Keeps a reference to the planner.
  LengthPlans(plan::Planner& planner, std::optional<Dim> symbol);

  // Adds a plan for a signature that may hold the symbol. Where several serve, the first wins.
  plan::Outcome add(const plan::Signature& signature, int64_t lowest, int64_t highest);
  // Adds plans for the lengths below `longest` that have none.
  void cover_shorter_lengths(const plan::Signature& signature, int64_t longest);
  // Gives each plan a runner. No more may be added.
  void allocate();

  std::span<Variant> variants() { return variants_; }
  std::span<const Variant> variants() const { return variants_; }
  // The plan for `length`, or null. Real-time.
  Variant* find(int64_t length);
  // With the length that find() was last given.
  const symbolic::Bindings& bindings() const { return bindings_; }

 private:
  plan::Planner* planner_;
  std::optional<Dim> symbol_;
  symbolic::Bindings bindings_;
  std::vector<Variant> variants_;
};

}  // namespace revenant::runtime
