#include "revenant/runtime/length_plans.h"

#include <algorithm>
#include <cstring>

#include "revenant/base/text.h"
#include "revenant/runtime/length_classes.h"
#include "revenant/tensor/accessors.h"

namespace revenant::runtime {
namespace {

constexpr size_t kMostCoveringPlans = 32;
constexpr int kMostFailedLengths = 4096;
// In all of the refinements together. Each call takes some tens of microseconds to plan, and a few
// kilobytes that the sessions of a model share.
constexpr size_t kMostRefinedCalls = 4096;
constexpr size_t kMostRefinements = 96;
constexpr int64_t kMostListedLengths = 1024;

size_t count_calls(const plan::Routine& routine) {
  size_t count = routine.steps.size();
  for (const plan::Step& step : routine.steps) {
    for (const auto& body : step.bodies) count += count_calls(*body);
  }
  return count;
}

bool is_same(const plan::Ranges& a, const plan::Ranges& b) {
  return std::ranges::equal(a, b, [](const symbolic::Symbol& x, const symbolic::Symbol& y) {
    return x.range.min == y.range.min && x.range.max == y.range.max;
  });
}

}  // namespace

LengthPlans::LengthPlans(plan::Planner& planner, plan::Ranges symbols)
    : planner_(&planner), symbols_(std::move(symbols)) {
  for (const symbolic::Symbol& symbol : symbols_) lengths_.push_back(&bindings_[symbol.name]);
}

plan::Outcome LengthPlans::add(const plan::Signature& signature, std::span<const int64_t> lengths) {
  plan::Ranges ranges = symbols_;
  for (size_t i = 0; i < ranges.size(); ++i) ranges[i].range = {lengths[i], lengths[i]};
  return add_variant(signature, ranges, false);
}

plan::Outcome LengthPlans::add_variant(const plan::Signature& signature, const plan::Ranges& ranges,
                                       bool is_refinement) {
  plan::Signature sized;
  for (const TensorMeta& meta : signature) {
    Shape sizes;
    for (const Dim& size : meta.sizes) sizes.push_back(plan::within(size, ranges));
    sized.emplace_back(TensorMeta::dense(meta.dtype, sizes)).values = meta.values;
  }
  auto planned = planner_->try_plan(sized, is_refinement ? variants_.front().plan.get() : nullptr);
  if (auto* obstacle = std::get_if<plan::Obstacle>(&planned)) return std::move(*obstacle);
  auto& made = std::get<std::shared_ptr<const plan::Plan>>(planned);
  if (!made->tail) {
    // A refinement goes before every plan for a range, so after those for one length.
    const auto place = std::ranges::find_if(variants_, [&](const Variant& variant) {
      return is_refinement && plan::count_of(variant.ranges) > 1;
    });
    variants_.insert(place, {std::move(made), ranges});
    return std::nullopt;
  }
  const plan::Obstacle& obstacle = made->tail->obstacle;
  if (obstacle.kind == plan::Obstacle::Kind::kWrongSizes)
    return plan::Obstacle{obstacle.kind, "prepare: " + obstacle.reason, ErrorKind::kArgument};
  std::string when;
  for (const auto& [name, range] : ranges)
    when += text(when.empty() ? ", when " : " and ", printable(name), " is ", range.max);
  return plan::Obstacle{
      obstacle.kind,
      text("prepare: ", obstacle.reason, when,
           ". So a step would allocate. Use run(); or, if an input decides this, give an example "
           "of it.")};
}

// Lengths of 0 and 1 change what ops do, so a range that ends at either holds nothing else.
plan::Ranges LengthPlans::up_to_lengths(plan::Ranges ranges) const {
  for (size_t i = 0; i < ranges.size(); ++i) {
    const int64_t length = *lengths_[i];
    ranges[i].range = {length < 2 ? length : std::max<int64_t>(ranges[i].range.min, 1), length};
  }
  return ranges;
}

// One symbolic plan usually serves every length. Where its guards leave some out, the longest of
// those gets a plan of its own, and so on.
void LengthPlans::cover(const plan::Signature& signature) {
  if (symbols_.empty()) return;
  for (size_t i = 0; i < symbols_.size(); ++i) *lengths_[i] = symbols_[i].range.max;
  int failures = 0;
  do {
    int64_t& last = *lengths_.back();
    if (const Variant* variant = search()) {
      if (variant->plan->guards.empty()) last = variant->ranges.back().range.min;
      continue;
    }
    // Each value of the other symbols gets its chance, and so does an empty block.
    if (failures >= kMostFailedLengths && last > 0 && last + 1 < symbols_.back().range.max)
      continue;
    const plan::Outcome obstacle = add_variant(signature, up_to_lengths(symbols_), false);
    // A length that the model refuses, such as one shorter than a kernel, is refused by a step too.
    if (obstacle && obstacle->kind != plan::Obstacle::Kind::kWrongSizes) obstacle->raise();
    if (obstacle) ++failures;
    if (variants_.size() > kMostCoveringPlans) {
      std::string names;
      for (const symbolic::Symbol& symbol : symbols_)
        names += text(names.empty() ? "" : " and ", printable(symbol.name));
      fail(ErrorKind::kUnsupported, "prepare: this program needs more than ", kMostCoveringPlans,
           " plans to take every ", names, ". Use fixed sizes, or run().");
    }
  } while (plan::count_down(symbols_, bindings_));
}

void LengthPlans::refine(const plan::Signature& signature) {
  if (symbols_.empty() || !planner_->abilities().starts_quickly) return;
  const size_t most = kMostRefinedCalls / (count_calls(*variants_.front().plan->routine) + 1) + 1;
  for (const plan::Ranges& part :
       parts_worth_planning(symbols_, std::min(most, kMostRefinements))) {
    for (size_t i = 0; i < part.size(); ++i) *lengths_[i] = part[i].range.max;
    const Variant* serving = search();
    while (serving == nullptr && plan::count_down(part, bindings_)) serving = search();
    const plan::Ranges served = up_to_lengths(part);
    // If this fails, the lengths keep the plan that they have.
    if (serving != nullptr && !is_same(serving->ranges, served))
      add_variant(signature, served, true);
  }
}

void LengthPlans::allocate(Queue& queue) {
  const graph::Graph& graph = planner_->graph();
  size_t arena_bytes = 0;
  for (const Variant& variant : variants_)
    arena_bytes = std::max(arena_bytes, variant.plan->routine->arena_bytes);
  const Storage arena = Storage::allocate(arena_bytes, graph.device);
  // Touched now, so that no step meets a page fault.
  if (graph.device == kCpu && arena_bytes > 0) std::memset(data_of(arena), 0, arena_bytes);
  for (Variant& variant : variants_)
    variant.runner.emplace(*variant.plan->routine, planner_->options(), arena, queue);
  if (symbols_.size() != 1) return;
  const int64_t longest = std::min(symbols_[0].range.max, kMostListedLengths);
  for (int64_t& length = *lengths_[0] = 0; length <= longest; ++length)
    by_length_.push_back(search());
}

int64_t LengthPlans::total_bytes() const {
  int64_t bytes = 0;
  for (const Variant& variant : variants_)
    bytes = std::max(bytes, variant.plan->routine->total_bytes());
  return bytes;
}

LengthPlans::Variant* LengthPlans::find(std::span<const int64_t> lengths) {
  for (size_t i = 0; i < lengths.size(); ++i) *lengths_[i] = lengths[i];
  if (!by_length_.empty() && static_cast<size_t>(lengths[0]) < by_length_.size())
    return by_length_[static_cast<size_t>(lengths[0])];
  return search();
}

LengthPlans::Variant* LengthPlans::search() {
  for (Variant& variant : variants_) {
    const bool is_inside = std::ranges::equal(
        variant.ranges, lengths_, [](const symbolic::Symbol& symbol, const int64_t* length) {
          return *length >= symbol.range.min && *length <= symbol.range.max;
        });
    if (is_inside && plan::all_hold(variant.plan->guards, bindings_)) return &variant;
  }
  return nullptr;
}

}  // namespace revenant::runtime
