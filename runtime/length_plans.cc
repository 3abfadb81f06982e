#include "revenant/runtime/length_plans.h"

#include <algorithm>
#include <cstring>

#include "revenant/base/text.h"
#include "revenant/tensor/accessors.h"

namespace revenant::runtime {
namespace {

constexpr size_t kMostVariants = 32;
constexpr int kMostFailedLengths = 4096;

}  // namespace

LengthPlans::LengthPlans(plan::Planner& planner, std::optional<Dim> symbol)
    : planner_(&planner), symbol_(std::move(symbol)) {
  if (symbol_) bindings_[symbolic::as_symbol(*symbol_)->name] = 0;
}

plan::Outcome LengthPlans::add(const plan::Signature& signature, int64_t lowest, int64_t highest) {
  plan::Signature sized;
  for (const TensorMeta& meta : signature) {
    Shape sizes;
    for (const Dim& size : meta.sizes) {
      sizes.push_back(symbolic::substitute(size, [&](const symbolic::Symbol& symbol) {
        return lowest == highest ? Dim(highest) : Dim(symbol.name, {lowest, highest, highest});
      }));
    }
    sized.emplace_back(TensorMeta::dense(meta.dtype, sizes)).values = meta.values;
  }
  auto planned = planner_->try_plan(sized);
  if (auto* obstacle = std::get_if<plan::Obstacle>(&planned)) return std::move(*obstacle);
  auto& made = std::get<std::shared_ptr<const plan::Plan>>(planned);
  if (!made->tail) {
    variants_.push_back({std::move(made), lowest, highest});
    return std::nullopt;
  }
  const plan::Obstacle& obstacle = made->tail->obstacle;
  if (obstacle.kind == plan::Obstacle::Kind::kWrongSizes)
    return plan::Obstacle{obstacle.kind, "prepare: " + obstacle.reason, ErrorKind::kArgument};
  return plan::Obstacle{
      obstacle.kind,
      text("prepare: ", obstacle.reason,
           symbol_ ? text(", when ", printable(text(*symbol_)), " is ", highest) : "",
           ". So a step would allocate. Use run(); or, if an input decides this, give an example "
           "of it.")};
}

// One symbolic plan usually serves every length. Where its guards leave some out, the longest of
// those gets a plan of its own, and so on.
void LengthPlans::cover_shorter_lengths(const plan::Signature& signature, int64_t longest) {
  const int64_t shortest = symbolic::lower_bound(symbol_.value());
  int failures = 0;
  for (int64_t length = longest - 1; length >= shortest; --length) {
    if (find(length) != nullptr || (failures >= kMostFailedLengths && length > 0)) continue;
    const plan::Outcome obstacle =
        add(signature, length < 2 ? length : std::max<int64_t>(shortest, 1), length);
    // A length that the model refuses, such as one shorter than a kernel, is refused by a step too.
    if (obstacle && obstacle->kind != plan::Obstacle::Kind::kWrongSizes) obstacle->raise();
    if (obstacle) ++failures;
    if (variants_.size() > kMostVariants) {
      fail(ErrorKind::kUnsupported, "prepare: this program needs more than ", kMostVariants,
           " plans to take every ", printable(text(*symbol_)), ". Use fixed sizes, or run().");
    }
  }
}

void LengthPlans::allocate() {
  const graph::Graph& graph = planner_->graph();
  size_t arena_bytes = 0;
  for (const Variant& variant : variants_)
    arena_bytes = std::max(arena_bytes, variant.plan->routine->arena_bytes);
  const Storage arena = Storage::allocate(arena_bytes, graph.device);
  // Touched now, so that no step meets a page fault.
  if (graph.device == kCpu && arena_bytes > 0) std::memset(data_of(arena), 0, arena_bytes);
  for (Variant& variant : variants_)
    variant.runner.emplace(*variant.plan->routine, planner_->options(), arena);
}

LengthPlans::Variant* LengthPlans::find(int64_t length) {
  if (symbol_) bindings_.begin()->second = length;
  const auto found = std::ranges::find_if(variants_, [&](const Variant& variant) {
    return length >= variant.lowest && length <= variant.highest &&
           std::ranges::all_of(variant.plan->guards, [&](const symbolic::Guard& guard) {
             return symbolic::holds(guard, bindings_).value_or(false);
           });
  });
  return found == variants_.end() ? nullptr : &*found;
}

}  // namespace revenant::runtime
