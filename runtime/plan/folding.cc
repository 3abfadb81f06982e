#include "revenant/runtime/plan/folding.h"

#include <algorithm>
#include <utility>

#include "revenant/base/text.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/sizes.h"

namespace revenant::plan {
namespace {

using graph::Fact;
using graph::Node;

// A larger constant that is made from smaller ones is cheaper to make at each step than to keep.
constexpr int64_t kMostFoldedBytes = int64_t{1} << 20;

}  // namespace

Outcome Folding::fold(const Node& node, std::vector<Fact>& results) {
  if (Outcome obstacle = check_lists_are_known(node)) return obstacle;
  Outcome obstacle = attempt([&] {
    pin_numbers(node);
    results = apply(node);
    graph::check_result_count(node, results.size());
  });
  if (obstacle && obstacle->kind == Obstacle::Kind::kNeedsNumber) {
    obstacle->reason = text(name_of(node), " needs a number where it has a size that varies (",
                            obstacle->reason, ")");
  }
  return obstacle;
}

Outcome Folding::check_lists_are_known(const Node& node) {
  const auto depends_on_data = [&] {
    return Obstacle{Obstacle::Kind::kDependsOnData,
                    text("the sizes that ", name_of(node), " gives depend on data")};
  };
  const auto is_bound = [&](const Dim& size) { return knowledge_.binder.is_bound(size); };
  if (const auto* sizes = node.op.as<ops::Sizes>())
    return std::ranges::all_of(sizes->values, is_bound) ? Outcome() : depends_on_data();
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] == kAbsent || !node.op.signature().is_host(i)) continue;
    const Known& list = knowledge_.at(node.operands[i]);
    if (list.fact.meta.values || list.fact.constant.defined()) continue;
    if (!list.function) return depends_on_data();
    return Obstacle{Obstacle::Kind::kTooMuchWork,
                    text("the sizes that ", name_of(node), " gives take over ",
                         LengthFunctions::kMostWork, " operations to work out for every length")};
  }
  return std::nullopt;
}

// An axis or a step must be a number. One that follows the length is fixed under a guard, so each
// of its values gets a plan.
void Folding::pin_numbers(const Node& node) {
  for (size_t i = 0; i < node.operands.size(); ++i) {
    if (node.operands[i] == kAbsent || !node.op.signature().needs_numbers(i)) continue;
    Known& list = knowledge_.at(node.operands[i]);
    if (list.fact.constant.defined()) continue;
    Shape values = list.fact.meta.values.value();
    for (Dim& value : values) {
      const int64_t pinned = symbolic::example_of(value).value();
      symbolic::require_equal(std::exchange(value, pinned), pinned);
    }
    list = {Fact::of(tensor_of_values(list.fact.meta.dtype, list.fact.meta.sizes, values))};
  }
}

std::vector<Fact> Folding::apply(const Node& node) {
  const auto* sizes = node.op.as<ops::Sizes>();
  const Op op = sizes != nullptr ? ops::Sizes{knowledge_.binder.resolve(sizes->values)} : node.op;
  std::vector<const Fact*> operands;
  bool is_constant = true;
  for (const ValueId id : node.operands) {
    operands.push_back(id == kAbsent ? nullptr : &knowledge_.at(id).fact);
    is_constant = is_constant && (id == kAbsent || operands.back()->constant.defined());
  }
  const auto compute = [&] { return graph::apply(op, operands, kMostFoldedBytes); };
  if (!is_constant || op.signature().is_meta_only ||
      knowledge_.shape_values.decides_shapes(node.results[0])) {
    return compute();
  }

  // Constant data, of any dtype, is computed once for all the plans that need the same.
  Derivation how{"fold", {}, op};
  Tensors sources;
  for (const Fact* fact : operands) {
    const bool by_value = fact != nullptr && fact->meta.values;
    if (by_value) {
      const TensorMeta& meta = fact->meta;
      how.options.insert(how.options.end(),
                         {std::ssize(sources), static_cast<int64_t>(meta.dtype), meta.rank()});
      for (const Dim& size : meta.sizes) how.options.push_back(size.value());
      for (const Dim& value : *meta.values) how.options.push_back(value.value());
    }
    sources.push_back(fact == nullptr || by_value ? Tensor() : fact->constant);
  }
  const Tensors folded = draft_.derived(how, sources, [&] {
    Tensors constants;
    for (const Fact& result : compute()) constants.push_back(result.constant);
    return constants;
  });
  if (!folded[0].defined()) return compute();
  std::vector<Fact> results;
  for (const Tensor& constant : folded) results.push_back(Fact::of(constant));
  return results;
}

void Folding::tabulate(const Node& node) {
  const Fact& first = knowledge_.at(node.results[0]).fact;
  if (first.constant.defined() || first.meta.values) return;
  std::vector<LengthFunctions::Operand> operands(node.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (node.operands[i] == kAbsent) continue;
    const Known& operand = knowledge_.at(node.operands[i]);
    operands[i] = {&operand.fact, operand.function};
  }
  std::vector<Fact> results;
  for (const ValueId id : node.results) results.push_back(knowledge_.at(id).fact);
  const std::optional<size_t> step = knowledge_.length_functions.note(node.op, operands, results);
  for (size_t i = 0; step && i < node.results.size(); ++i) {
    Known& known = knowledge_.at(node.results[i]);
    known.function = {*step, i};
    TensorMeta meta = TensorMeta::dense(known.fact.meta.dtype, known.fact.meta.sizes);
    if (!knowledge_.shape_values.decides_shapes(node.results[i]) || !graph::can_hold_values(meta))
      continue;
    meta.values = knowledge_.length_functions.tabulate(*known.function,
                                                       static_cast<size_t>(meta.numel().value()));
    if (meta.values) known = {Fact::of(std::move(meta))};
  }
}

}  // namespace revenant::plan
