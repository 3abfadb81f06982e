// Evaluating small integer tensors whose elements may be symbolic.
#include <algorithm>

#include "revenant/graph/inference.h"
#include "revenant/tensor/ops/elementwise.h"
#include "revenant/tensor/ops/indexing.h"
#include "revenant/tensor/ops/reductions.h"

namespace revenant::graph {
namespace {

using symbolic::Relation;
using Values = std::optional<Shape>;

// The storage position of each element, in row-major order.
std::vector<size_t> positions(const TensorMeta& meta) {
  Ints found = {meta.offset.value()};
  for (size_t axis = 0; axis < meta.sizes.size(); ++axis) {
    Ints next;
    for (const int64_t base : found) {
      for (int64_t i = 0; i < meta.sizes[axis].value(); ++i)
        next.push_back(base + i * meta.strides[axis].value());
    }
    found = std::move(next);
  }
  return {found.begin(), found.end()};
}

Shape picked(const Shape& storage, const TensorMeta& view) {
  Shape values;
  for (const size_t position : positions(view)) values.push_back(storage[position]);
  return values;
}

// The values of a dense operand, at `sizes`.
Shape stretched(const TensorMeta& operand, const Shape& sizes) {
  return picked(operand.values.value(), broadcast_to(operand, sizes));
}

Values moved(const Op& op, Operands in, const TensorMeta& result) {
  if (result.is_view) return picked(in[0].values.value(), result);
  Shape values(static_cast<size_t>(result.numel().value()));
  for (const Move& move : op.moves(in, result)) {
    if (move.from.is_symbolic() || move.to.is_symbolic()) return std::nullopt;
    const Shape source = picked(
        move.operand == Move::kFromResult ? values : in[move.operand].values.value(), move.from);
    const std::vector<size_t> targets = positions(move.to);
    for (size_t i = 0; i < source.size(); ++i) values[targets[i]] = source[i];
  }
  return values;
}

// The answer for the example, under a guard; or what can be proved, where there is no example.
std::optional<Dim> decided(const Dim& left, Relation relation, const Dim& right) {
  if (const std::optional<bool> proved = symbolic::prove({left, relation, right})) return *proved;
  if (!symbolic::example_of(left) || !symbolic::example_of(right)) return std::nullopt;
  return relation == Relation::kEqual ? left == right : left >= right;
}

bool is_decided_at_least(const Dim& a, const Dim& b) {
  return decided(a, Relation::kAtLeast, b).value_or(0).same_as(1);
}

// a / b as tensors divide, towards zero, where sizes round down. Nothing if b may be zero.
std::optional<Dim> truncated_quotient(const Dim& a, const Dim& b) {
  if (!is_decided_at_least(b, 1))
    return is_decided_at_least(-b, 1) ? truncated_quotient(-a, -b) : std::nullopt;
  if (is_decided_at_least(a, 0)) return a / b;
  return max(a, 0) / b - max(-a, 0) / b;
}

std::optional<Dim> combined(ops::Binary::Kind kind, const Dim& a, const Dim& b) {
  using enum ops::Binary::Kind;
  switch (kind) {
    case kAdd:
      return a + b;
    case kSub:
      return a - b;
    case kMul:
      return a * b;
    case kMaximum:
    case kOr:
      return max(a, b);
    case kMinimum:
    case kAnd:
      return min(a, b);
    case kDiv:
      return truncated_quotient(a, b);
    case kRemainder:
      if (!is_decided_at_least(b, 1) && !is_decided_at_least(-b, 1)) return std::nullopt;
      return a % b;
    case kFmod: {
      const std::optional<Dim> quotient = truncated_quotient(a, b);
      return quotient ? std::optional(a - *quotient * b) : std::nullopt;
    }
    case kEqual:
      return decided(a, Relation::kEqual, b);
    case kLess:
      return decided(b - 1, Relation::kAtLeast, a);
    case kLessEqual:
      return decided(b, Relation::kAtLeast, a);
    case kGreater:
      return decided(a - 1, Relation::kAtLeast, b);
    case kGreaterEqual:
      return decided(a, Relation::kAtLeast, b);
    default:
      return std::nullopt;
  }
}

std::optional<Dim> transformed(const Op& op, const Dim& x, DType dtype) {
  if (op.as<ops::Cast>() != nullptr) {
    if (dtype != kBool) return x;
    const std::optional<Dim> is_zero = decided(x, Relation::kEqual, 0);
    return is_zero ? std::optional(1 - *is_zero) : std::nullopt;
  }
  switch (op.as<ops::Unary>()->kind) {
    case ops::Unary::Kind::kNot:
      return 1 - x;
    case ops::Unary::Kind::kNeg:
      return -x;
    case ops::Unary::Kind::kAbs:
      return max(x, -x);
    case ops::Unary::Kind::kRelu:
      return max(x, 0);
    case ops::Unary::Kind::kSign:
      return min(max(x, -1), 1);
    case ops::Unary::Kind::kFloor:
    case ops::Unary::Kind::kCeil:
    case ops::Unary::Kind::kRound:
      return x;
    default:
      return std::nullopt;
  }
}

Values elementwise(const Op& op, Operands in, const TensorMeta& result) {
  std::vector<Shape> operands;
  for (size_t i = 0; i < in.size(); ++i) operands.push_back(stretched(in[i], result.sizes));
  Shape values;
  for (size_t i = 0; i < operands[0].size(); ++i) {
    std::optional<Dim> value;
    if (const auto* binary = op.as<ops::Binary>()) {
      value = combined(binary->kind, operands[0][i], operands[1][i]);
    } else if (op.as<ops::Where>() == nullptr) {
      value = transformed(op, operands[0][i], result.dtype);
    } else if (!operands[0][i].is_symbolic()) {
      value = operands[operands[0][i].same_as(0) ? 2 : 1][i];
    }
    if (!value) return std::nullopt;
    values.push_back(result.dtype == kBool ? min(*value, 1) : *value);
  }
  return values;
}

Values gathered(const ops::Gather& op, Operands in) {
  if (in[0].rank() != 1) return std::nullopt;
  const Shape& source = in[0].values.value();
  Shape values;
  for (const Dim& index : in[1].values.value()) {
    const int64_t lowest = op.refuse_negative ? 0 : -std::ssize(source);
    if (index.is_symbolic() || index < lowest || index >= source.size()) return std::nullopt;
    values.push_back(source[wrap_axis(index.value(), std::ssize(source))]);
  }
  return values;
}

Values reduced(const ops::Reduce& op, const Shape& source, const TensorMeta& result) {
  using enum ops::Reduce::Kind;
  if (!result.numel().same_as(1) || source.empty() || op.kind == kMean || op.kind == kL2)
    return std::nullopt;
  Dim total = source[0];
  for (const Dim& value : std::span(source).subspan(1)) {
    if (op.kind == kSum || op.kind == kProd) {
      total = op.kind == kSum ? total + value : total * value;
    } else {
      total = op.kind == kMax ? max(total, value) : min(total, value);
    }
  }
  return Shape{total};
}

Values evaluated(const Op& op, Operands in, const TensorMeta& result) {
  if (!can_hold_values(result) || result.numel() == 0) return std::nullopt;
  if (op.only_moves()) return moved(op, in, result);
  if (const auto* gather = op.as<ops::Gather>()) return gathered(*gather, in);
  if (const auto* reduce = op.as<ops::Reduce>())
    return reduced(*reduce, in[0].values.value(), result);
  const bool is_elementwise = op.as<ops::Cast>() != nullptr || op.as<ops::Unary>() != nullptr ||
                              op.as<ops::Binary>() != nullptr || op.as<ops::Where>() != nullptr;
  return is_elementwise ? elementwise(op, in, result) : std::nullopt;
}

// Sizes have 64 bits, so they cannot follow int32 arithmetic that wraps around. A size with no
// bound is taken not to: only inference has those, and what it finds is not binding.
bool may_wrap_in_32_bits(const Dim& value) {
  const int64_t lowest = symbolic::lower_bound(value);
  const int64_t highest = symbolic::upper_bound(value);
  const bool is_bounded =
      symbolic::example_of(value) || (lowest > INT64_MIN && highest < INT64_MAX);
  return is_bounded && (lowest < INT32_MIN || highest > INT32_MAX);
}

}  // namespace

void propagate_values(const Op& op, Operands operands, std::span<TensorMeta> results) {
  if (op.signature().is_meta_only) return;
  for (size_t i = 0; i < operands.size(); ++i) {
    if (operands.has(i) && !operands[i].values) return;
  }
  // Values are kept in row-major order, so the op is applied to row-major operands.
  Metas dense(operands.size());
  std::vector<const TensorMeta*> pointers(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands.has(i)) continue;
    dense[i] = TensorMeta::dense(operands[i].dtype, operands[i].sizes);
    dense[i].values = operands[i].values;
    pointers[i] = &dense[i];
  }
  const Metas dense_results = op.infer(pointers);
  for (size_t i = 0; i < results.size(); ++i) {
    try {
      results[i].values = evaluated(op, pointers, dense_results[i]);
      if (results[i].dtype == kInt32 && results[i].values &&
          std::ranges::any_of(*results[i].values, may_wrap_in_32_bits))
        results[i].values.reset();
    } catch (const Error& error) {
      // A tensor's elements wrap around where sizes overflow, so that is left to the kernel.
      if (error.kind() != ErrorKind::kLimit) throw;
    }
  }
}

}  // namespace revenant::graph
