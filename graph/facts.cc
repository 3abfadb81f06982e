#include "revenant/graph/facts.h"

#include <algorithm>
#include <forward_list>
#include <map>

#include "revenant/base/text.h"
#include "revenant/graph/inference.h"
#include "revenant/graph/shape_values.h"
#include "revenant/tensor/accessors.h"
#include "revenant/tensor/dispatch.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::graph {
namespace {

// The bytes of the operands, if all are constants. One that is given twice counts once.
std::optional<int64_t> constant_bytes(std::span<const Fact* const> operands) {
  std::map<uint64_t, int64_t> by_storage;
  for (const Fact* operand : operands) {
    if (operand == nullptr) continue;
    if (!operand->constant.defined()) return std::nullopt;
    // Views, broadcast or not, take no more than their storage.
    const Storage& storage = operand->constant.storage();
    int64_t& bytes = by_storage[storage.id()];
    bytes += min(operand->meta.nbytes(), storage.nbytes() - bytes).value();
  }
  int64_t total = 0;
  for (const auto& [storage, bytes] : by_storage) total += bytes;
  return total;
}

bool is_worth_folding(const Op& op, std::span<const Fact* const> operands, const Metas& results,
                      int64_t allowed_bytes) {
  const std::optional<int64_t> given = constant_bytes(operands);
  if (!given) return false;
  // Weights that are stored as short floats are computed on as long ones, so they may double.
  const bool widens_floats =
      op.as<ops::Cast>() != nullptr && is_floating_point(operands[0]->meta.dtype);
  const int64_t most = std::max(allowed_bytes, widens_floats ? 2 * *given : *given);
  return std::ranges::all_of(results, [&](const TensorMeta& result) {
    return !result.is_symbolic() && (result.is_view || result.nbytes() <= most);
  });
}

}  // namespace

bool can_hold_values(const TensorMeta& meta) {
  return is_size_dtype(meta.dtype) && !meta.is_symbolic() && meta.numel() <= kMaxKnownValues;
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

std::vector<Fact> apply(const Op& op, std::span<const Fact* const> operands,
                        int64_t allowed_bytes) {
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
  if (!op.signature().is_meta_only && is_worth_folding(op, operands, results, allowed_bytes)) {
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

Tensors fold(const Op& op, std::span<const Tensor> operands, int64_t allowed_bytes) {
  std::vector<Fact> facts(operands.size());
  std::vector<const Fact*> present(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands[i].defined()) present[i] = &(facts[i] = Fact::of(operands[i]));
  }
  Tensors results;
  try {
    for (const Fact& result : apply(op, present, allowed_bytes)) {
      if (!result.constant.defined()) return {};
      results.push_back(result.constant);
    }
  } catch (const Error&) {
    return {};
  }
  return results;
}

void check_result_count(const Node& node, size_t count) {
  if (count != node.results.size()) {
    fail(ErrorKind::kFormat, node.op.label(), " gives ", count, " results, but its node has ",
         node.results.size());
  }
}

}  // namespace revenant::graph
