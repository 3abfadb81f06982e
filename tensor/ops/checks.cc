#include "revenant/tensor/ops/checks.h"

#include <algorithm>

#include "revenant/base/text.h"
#include "revenant/tensor/symbolic/guards.h"

namespace revenant::ops {

using internal::DTypeInfo;

void check_dtype(const TensorMeta& meta, bool (*accepts)(const DTypeInfo&)) {
  if (accepts(internal::info_of(meta.dtype))) return;
  std::string listed;
  auto left = std::ranges::count_if(internal::kDTypes, accepts);
  for (const DTypeInfo& info : internal::kDTypes) {
    if (!accepts(info)) continue;
    listed += info.name;
    if (--left > 0) listed += left == 1 ? " or " : ", ";
  }
  refuse("expected ", listed, ", but got ", meta);
}

void check_number(const TensorMeta& meta) {
  if (meta.dtype == kBool) refuse("expected numbers, but got ", meta);
}

void check_float(const TensorMeta& meta) {
  check_dtype(meta, [](const DTypeInfo& info) { return is_floating_point(info.dtype); });
}

void check_index(const TensorMeta& meta) {
  check_dtype(meta, [](const DTypeInfo& info) { return info.is_index; });
}

void check_same_dtype(const TensorMeta& a, const TensorMeta& b) {
  if (a.dtype != b.dtype) refuse("expected one dtype, but got ", a, " and ", b);
}

void check_rank_at_least(const TensorMeta& meta, int64_t rank) {
  if (meta.rank() < rank) refuse("expected at least ", rank, " axes, but got ", meta);
}

void check_optional(Operands in, size_t index, std::string_view name, const TensorMeta& like,
                    const Shape& sizes) {
  if (!in.has(index)) return;
  const TensorMeta& meta = in[index];
  if (meta.dtype != like.dtype || !std::ranges::equal(meta.sizes, sizes, symbolic::require_equal)) {
    refuse(name, " is ", meta, ", but must be ", like.dtype, sizes, " (input is ", like, ")");
  }
}

std::vector<size_t> distinct_axes(std::span<const int64_t> axes, int64_t rank) {
  std::vector<size_t> wrapped;
  for (const int64_t axis : axes) {
    const size_t index = wrap_axis(axis, rank);
    if (std::ranges::find(wrapped, index) != wrapped.end()) refuse("an axis repeats in ", axes);
    wrapped.push_back(index);
  }
  return wrapped;
}

Metas dense_result(DType dtype, Shape sizes) {
  Metas results;
  results.push_back(TensorMeta::dense(dtype, std::move(sizes)));
  return results;
}

}  // namespace revenant::ops
