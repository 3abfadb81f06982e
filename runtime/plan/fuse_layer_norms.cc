// Finds (x - mean(x)) / sqrt(mean((x - mean(x))^2) + eps), spelled out in small ops.
#include <algorithm>

#include "revenant/runtime/plan/draft.h"
#include "revenant/tensor/ops/list.h"

namespace revenant::plan {
namespace {

using BinaryKind = ops::Binary::Kind;

class Matcher {
 public:
  explicit Matcher(const Draft& draft) : draft_(draft), usage_(draft) {}

  // Makes `call` a layer norm if it ends the pattern. What led up to it is left to die.
  void rewrite(Call& call) const {
    if (!is(&call, BinaryKind::kDiv) && !is(&call, BinaryKind::kMul)) return;
    for (size_t side = 0; side < (is(&call, BinaryKind::kMul) ? 2 : 1); ++side) {
      const Call* centred = maker(call.operands[side]);
      const Call* root = maker(call.operands[1 - side]);
      if (is(&call, BinaryKind::kMul))
        root = is(root, ops::Unary::Kind::kReciprocal) ? maker(root->operands[0]) : nullptr;
      const std::optional<ops::LayerNorm> op = match(centred, root);
      if (!op || call.results[0].meta.dtype != kFloat32 ||
          !same_shape(call.results[0].meta.sizes, centred->operands[0].meta.sizes))
        continue;
      call.op = *op;
      call.operands = {centred->operands[0]};
      return;
    }
  }

 private:
  // The call that gives exactly this tensor.
  const Call* maker(const Ref& ref) const {
    const std::optional<size_t> index = usage_.producer(ref);
    const Call* call = index ? &draft_.calls[*index] : nullptr;
    return call != nullptr && same_shape(call->results[0].meta.sizes, ref.meta.sizes) ? call
                                                                                      : nullptr;
  }

  static bool is(const Call* call, BinaryKind kind) {
    return call != nullptr && call->as<ops::Binary>() != nullptr &&
           call->as<ops::Binary>()->kind == kind;
  }
  static bool is(const Call* call, ops::Unary::Kind kind) {
    return call != nullptr && call->as<ops::Unary>() != nullptr &&
           call->as<ops::Unary>()->kind == kind;
  }

  // If `call` is a mean over the last axes that keeps them: the first of those.
  std::optional<int64_t> mean_axis(const Call* call) const {
    const auto* reduce = call != nullptr ? call->as<ops::Reduce>() : nullptr;
    if (reduce == nullptr || reduce->kind != ops::Reduce::Kind::kMean || !reduce->keepdim)
      return std::nullopt;
    const Shape& before = call->operands[0].meta.sizes;
    const Shape& after = call->results[0].meta.sizes;
    const auto first = std::ranges::mismatch(before, after, &Dim::same_as).in2;
    const bool is_trailing =
        first != after.end() &&
        std::all_of(first, after.end(), [](const Dim& size) { return size.same_as(1); });
    return is_trailing ? std::optional(first - after.begin()) : std::nullopt;
  }

  std::optional<ops::LayerNorm> match(const Call* centred, const Call* root) const {
    if (!is(centred, BinaryKind::kSub) || !is(root, ops::Unary::Kind::kSqrt)) return std::nullopt;
    const Call* mean = maker(centred->operands[1]);
    const Call* sum = maker(root->operands[0]);
    const std::optional<int64_t> axis = mean_axis(mean);
    if (!axis || !mean->operands[0].same_as(centred->operands[0]) || !is(sum, BinaryKind::kAdd))
      return std::nullopt;
    const size_t side = draft_.constant(sum->operands[0]).defined() ? 0 : 1;
    const Tensor eps = draft_.constant(sum->operands[side]);
    const Call* variance = maker(sum->operands[1 - side]);
    if (!eps.defined() || eps.numel() != 1 || mean_axis(variance) != axis) return std::nullopt;
    const Call* square = maker(variance->operands[0]);
    if (!is(square, BinaryKind::kMul) || maker(square->operands[0]) != centred ||
        maker(square->operands[1]) != centred)
      return std::nullopt;
    return ops::LayerNorm{.axis = *axis, .eps = eps.item<double>()};
  }

  const Draft& draft_;
  Usage usage_;
};

}  // namespace

void fuse_layer_norms(Draft& draft) {
  const Matcher matcher(draft);
  for (Call& call : draft.calls) matcher.rewrite(call);
  remove_dead_calls(draft);
}

}  // namespace revenant::plan
