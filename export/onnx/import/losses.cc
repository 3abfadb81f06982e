#include <array>

#include "revenant/export/onnx/import/operators.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/reductions.h"

namespace revenant::onnx {
namespace {

using enum ops::ReduceKind;

// `scores` are log-probabilities, [batch, classes, ...].
ValueId likelihood_loss(NodeReader& node, Term scores) {
  enum class Reduction : uint8_t { kNone, kTotal, kAverage };
  static constexpr auto kReductions = std::to_array<EnumName>(
      {{Reduction::kNone, "none"}, {Reduction::kTotal, "sum"}, {Reduction::kAverage, "mean"}});
  const Term given = node.term(1).to(kInt64);
  const auto* ignored = node.find<int64_t>("ignore_index");
  const Term is_ignored = ignored != nullptr ? equal(given, *ignored) : given < given;
  const Term classes = is_ignored.choose(0, given);
  const Term by_class = node.optional_term(2);
  const Term weights =
      is_ignored.choose(0, by_class.is_present() ? by_class.gather(0, classes) : scores.number(1));
  const Term picked = scores.then(ops::GatherElements{1}, {classes.unsqueeze({1})}).squeeze(1);
  const Term losses = is_ignored.choose(0, picked.apply(ops::UnaryKind::kNeg) * weights);
  const Reduction reduction = node.choice("reduction", kReductions, Reduction::kAverage);
  if (reduction == Reduction::kNone) return losses.id;
  const Term total = losses.reduce(kSum, {});
  return (reduction == Reduction::kTotal ? total : total / weights.reduce(kSum, {})).id;
}

ValueIds negative_log_likelihood(NodeReader& node) { return {likelihood_loss(node, node.term(0))}; }

ValueIds softmax_cross_entropy(NodeReader& node) {
  const Term scores = node.term(0).then(ops::Softmax{1, true});
  return {likelihood_loss(node, scores), scores.id};
}

constexpr auto kOperators = std::to_array<Operator>({
    {"NegativeLogLikelihoodLoss", negative_log_likelihood},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy},
});

}  // namespace

Operators loss_operators() { return kOperators; }

}  // namespace revenant::onnx
