#include "revenant/runtime/run_plans.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/runtime/length_classes.h"
#include "revenant/tensor/weight_kernel.h"

namespace revenant::runtime {
namespace {

using plan::Signature;

// By then, what a plan for a range loses on each call adds up to about the cost of planning.
constexpr int kCallsBeforeOwnPlan = 64;
constexpr size_t kRangePlansPerPlan = 4;
// A plan for a class takes memory for its longest lengths, which may be far above the call's.
constexpr int64_t kMostBytesForClass = int64_t{1} << 28;
constexpr int kVaries = -1;

// In a family's credit.
constexpr int kCostOfRange = 64;
constexpr int kGainOfReuse = 32;
constexpr int kGainOfWaiting = 1;
constexpr int kMostCredit = 16 * kCostOfRange;

bool is_same_family(const Signature& a, const Signature& b) {
  return std::ranges::equal(a, b, [](const TensorMeta& x, const TensorMeta& y) {
    return x.dtype == y.dtype && x.rank() == y.rank() &&
           (x.values && y.values ? same_shape(*x.values, *y.values) : !x.values && !y.values);
  });
}

bool is_same_call(const Signature& a, const Signature& b) {
  return is_same_family(a, b) &&
         std::ranges::equal(a, b, same_shape, &TensorMeta::sizes, &TensorMeta::sizes);
}

// Moves the first entry that `matches` to the front. False if there is none.
template <typename Entry, typename Matches>
bool bring_to_front(std::list<Entry>& entries, const Matches& matches) {
  const auto found = std::ranges::find_if(entries, matches);
  if (found == entries.end()) return false;
  entries.splice(entries.begin(), entries, found);
  return true;
}

// Whether the call's sizes are within the plan's, each of which is a number or a symbol. If so,
// `lengths` has the symbols' values.
bool bind_lengths(const plan::Plan& plan, const Signature& call, symbolic::Bindings& lengths) {
  if (!is_same_family(plan.signature, call)) return false;
  lengths.clear();
  for (size_t i = 0; i < call.size(); ++i) {
    for (size_t axis = 0; axis < call[i].sizes.size(); ++axis) {
      const Dim& planned = plan.signature[i].sizes[axis];
      const int64_t size = call[i].sizes[axis].value();
      const symbolic::Symbol* symbol = symbolic::as_symbol(planned);
      if (symbol == nullptr ? !planned.same_as(size)
                            : size < symbol->range.min || size > symbol->range.max ||
                                  lengths.try_emplace(symbol->name, size).first->second != size)
        return false;
    }
  }
  return true;
}

bool meets_guards(const plan::Plan& plan, const symbolic::Bindings& lengths) {
  bool holds = false;
  plan::attempt([&] { holds = plan::all_hold(plan.guards, lengths); });
  return holds;
}

// What the graph declares for an axis of the input or the state at `index`; or a symbol of its own.
Dim declared_size(const graph::Graph& graph, size_t index, size_t axis) {
  const size_t inputs = graph.inputs.size();
  const ValueId id =
      index < inputs ? graph.inputs[index].value : graph.states[index - inputs].value;
  const std::optional<Shape>& sizes = graph.value(id).sizes;
  return sizes && axis < sizes->size() ? (*sizes)[axis] : Dim(text("axis_", index, '_', axis));
}

// The labels of the calls whose weights have fewer bits.
void list_smaller_weights(const plan::Routine& routine, std::vector<std::string_view>& labels) {
  for (const plan::Step& step : routine.steps) {
    const auto* weighted = dynamic_cast<const WeightKernel*>(step.kernel.get());
    if (weighted != nullptr && weighted->precision() != WeightPrecision::kFloat32)
      labels.emplace_back(step.label);
    for (const auto& body : step.bodies) list_smaller_weights(*body, labels);
  }
}

// Whether a plan for a range rounds weights as a plan for any sizes in it would. Otherwise a result
// would depend on earlier calls by far more than its last bits.
bool rounds_alike(plan::Planner& planner, const plan::Plan& range) {
  if (planner.options().precision == WeightPrecision::kFloat32) return true;
  // Fewer rows take smaller weights more readily, so the shortest sizes decide.
  Signature shortest = range.signature;
  for (TensorMeta& meta : shortest) {
    Shape sizes = meta.sizes;
    for (Dim& size : sizes) size = symbolic::lower_bound(size);
    if (!meta.values) meta = TensorMeta::dense(meta.dtype, sizes);
  }
  const std::shared_ptr<const plan::Plan> exact = planner.plan_if_cheap(shortest);
  if (!exact) return false;
  std::vector<std::string_view> own;
  std::vector<std::string_view> others;
  list_smaller_weights(*range.routine, own);
  list_smaller_weights(*exact->routine, others);
  // A convolution's scales also depend on which taps meet only padding.
  const auto is_convolution = [](std::string_view label) { return label.starts_with("conv"); };
  return own.size() == others.size() && std::ranges::none_of(own, is_convolution);
}

}  // namespace

RunPlans::Choice RunPlans::choose(const Signature& signature) {
  const size_t most = planner_.options().max_plans;
  // A GPU's kernels are tuned to their sizes, and its memory is not lent page by page.
  if (most == 0 || planner_.graph().device != kCpu) return {planner_.plan(signature)};
  const std::scoped_lock lock(mutex_);
  int& calls = count_call(signature);
  const auto own_plan = [&] {
    Choice choice{planner_.plan(signature)};
    calls = kCallsBeforeOwnPlan;
    return choice;
  };
  if (calls >= kCallsBeforeOwnPlan) return own_plan();
  if (!bring_to_front(families_,
                      [&](const Family& each) { return is_same_family(each.sizes, signature); })) {
    Choice choice = own_plan();
    // The interpreter's part of a plan cannot be resized.
    families_.push_front({signature, choice.plan->tail ? 0 : kMostCredit});
    if (families_.size() > most) families_.pop_back();
    return choice;
  }

  Family& family = families_.front();
  const auto earn = [&](int gain) { family.credit = std::min(family.credit + gain, kMostCredit); };
  bool is_left_out = false;
  Choice choice = reuse(signature, is_left_out);
  if (choice.plan) {
    earn(kGainOfReuse);
    return choice;
  }
  Signature sizes = family.sizes;
  for (size_t i = 0; i < sizes.size(); ++i) {
    for (size_t axis = 0; axis < sizes[i].sizes.size(); ++axis) {
      if (!sizes[i].sizes[axis].same_as(signature[i].sizes[axis])) sizes[i].sizes[axis] = kVaries;
    }
  }
  // A model may refuse the longest of a class, or plan other lengths differently. The lengths up to
  // this call's then get a plan.
  for (const bool is_whole_class : {true, false}) {
    if (choice.plan || family.credit < kCostOfRange || (is_whole_class && is_left_out)) continue;
    choice = plan_range(signature, sizes, is_whole_class, family.credit);
  }
  if (!choice.plan) choice = own_plan();
  earn(kGainOfWaiting);
  family.sizes = std::move(sizes);  // Only now, since a call that is refused tells nothing.
  return choice;
}

int& RunPlans::count_call(const Signature& signature) {
  if (!bring_to_front(
          recent_, [&](const Recent& each) { return is_same_call(each.signature, signature); })) {
    recent_.push_front({signature});
    if (recent_.size() > planner_.options().max_plans) recent_.pop_back();
  }
  int& calls = recent_.front().calls;
  calls = std::min(calls + 1, kCallsBeforeOwnPlan);
  return calls;
}

// `is_left_out` tells whether some plan's range holds the call, though its guards do not.
RunPlans::Choice RunPlans::reuse(const Signature& signature, bool& is_left_out) {
  symbolic::Bindings lengths;
  const bool is_found = bring_to_front(range_plans_, [&](const auto& plan) {
    if (!bind_lengths(*plan, signature, lengths)) return false;
    is_left_out = true;
    return meets_guards(*plan, lengths);
  });
  return is_found ? Choice{range_plans_.front(), std::move(lengths)} : Choice();
}

// Makes a plan in which each size that varies in `sizes` is a symbol. Gives none if there is no
// such size, or if the plan does not serve the call.
RunPlans::Choice RunPlans::plan_range(const Signature& signature, const Signature& sizes,
                                      bool is_whole_class, int& credit) {
  Shape declarations;  // Axes that are declared alike share a symbol.
  Shape symbols;
  Signature ranged;
  for (size_t i = 0; i < signature.size(); ++i) {
    Shape shape = signature[i].sizes;
    for (size_t axis = 0; axis < shape.size() && !signature[i].values; ++axis) {
      if (!sizes[i].sizes[axis].same_as(kVaries)) continue;
      const Dim declared = declared_size(planner_.graph(), i, axis);
      const int64_t length = shape[axis].value();
      const DimRange all = class_of(length);
      const int64_t low = std::max(all.min, symbolic::lower_bound(declared));
      const int64_t high =
          std::min(is_whole_class ? all.max : length, symbolic::upper_bound(declared));
      if (length < low || length > high) return {};
      if (low == high) continue;
      const auto known = static_cast<size_t>(
          std::ranges::find_if(declarations,
                               [&](const Dim& each) { return each.same_as(declared); }) -
          declarations.begin());
      if (known == symbols.size()) {
        declarations.push_back(declared);
        symbols.emplace_back(text("length_", known), DimRange{low, high, high});
      }
      shape[axis] = symbols[known];
    }
    ranged.emplace_back(TensorMeta::dense(signature[i].dtype, shape)).values = signature[i].values;
  }
  if (symbols.empty()) return {};
  credit -= kCostOfRange;
  Choice choice{planner_.plan_if_cheap(ranged)};
  if (!choice.plan ||
      (is_whole_class && choice.plan->routine->total_bytes() > kMostBytesForClass) ||
      !rounds_alike(planner_, *choice.plan))
    return {};
  range_plans_.push_front(choice.plan);
  if ((range_plans_.size() - 1) / kRangePlansPerPlan >= planner_.options().max_plans)
    range_plans_.pop_back();
  const bool serves = bind_lengths(*choice.plan, signature, choice.lengths) &&
                      meets_guards(*choice.plan, choice.lengths);
  return serves ? choice : Choice();
}

}  // namespace revenant::runtime
