#include "revenant/graph/facts.h"

#include <algorithm>
#include <forward_list>

#include "revenant/base/text.h"
#include "revenant/graph/inference.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"

namespace revenant::graph {
namespace {

bool is_worth_folding(std::span<const Fact* const> operands, const Metas& results, int64_t most) {
  int64_t given = 0;
  for (const Fact* operand : operands) {
    if (operand == nullptr) continue;
    if (!operand->constant.defined()) return false;
    // A broadcast operand is only as large as its storage.
    const auto stored = operand->constant.storage().nbytes() / element_size(operand->meta.dtype);
    given += min(operand->meta.numel(), stored).value();
  }
  return std::ranges::all_of(results, [&](const TensorMeta& result) {
    return !result.is_symbolic() && (result.is_view || result.numel() <= std::max(most, given));
  });
}

}  // namespace

bool can_hold_values(const TensorMeta& meta) {
  return (meta.dtype == kInt64 || meta.dtype == kInt32 || meta.dtype == kBool) &&
         !meta.is_symbolic() && meta.numel() <= kMaxKnownValues;
}

TensorMeta meta_with_values(const Tensor& tensor) {
  TensorMeta meta = meta_of(tensor);
  if (!tensor.is_fake() && can_hold_values(meta)) meta.values = values_of(tensor);
  return meta;
}

Fact Fact::of(const Tensor& tensor) {
  const bool is_readable = !tensor.is_fake() && tensor.device() == kCpu;
  return {meta_with_values(tensor), is_readable ? tensor : Tensor()};
}

Fact Fact::of(TensorMeta meta) {
  if (!meta.values || std::ranges::any_of(*meta.values, &Dim::is_symbolic))
    return {std::move(meta)};
  return of(tensor_of_values(meta.dtype, meta.sizes, *meta.values));
}

Fact Fact::of_true() { return of(tensor_of_values(kBool, {}, Shape{1})); }

std::vector<Fact> apply(const Op& op, std::span<const Fact* const> operands, int64_t most_folded) {
  std::vector<const TensorMeta*> metas(operands.size());
  std::forward_list<TensorMeta> long_lists;
  for (size_t i = 0; i < operands.size(); ++i) {
    const Fact* operand = operands[i];
    if (operand == nullptr) continue;
    metas[i] = &operand->meta;
    if (op.signature().is_host(i) && !operand->meta.values && operand->constant.defined() &&
        operand->meta.numel() <= kMaxKnownValues * kMaxKnownValues) {
      long_lists.emplace_front(operand->meta).values = values_of(operand->constant);
      metas[i] = &long_lists.front();
    }
  }
  Metas results = op.infer(metas);
  std::vector<Fact> facts;
  facts.reserve(results.size());
  if (!op.signature().is_meta_only && is_worth_folding(operands, results, most_folded)) {
    Tensors constants;
    for (const Fact* operand : operands)
      constants.push_back(operand != nullptr ? operand->constant : Tensor());
    const RealMode real;
    for (const Tensor& result : real_results(op, constants, {std::move(results), kCpu})) {
      facts.push_back(Fact::of(result));
    }
    return facts;
  }
  propagate_values(op, metas, results);
  for (TensorMeta& result : results) facts.push_back(Fact::of(std::move(result)));
  return facts;
}

void check_result_count(const Node& node, size_t count) {
  if (count != node.results.size()) {
    fail(ErrorKind::kFormat, node.op.label(), " gives ", count, " results, but its node has ",
         node.results.size());
  }
}

}  // namespace revenant::graph
