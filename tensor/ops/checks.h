// Checks that many shape rules share. A rule of an op that does arithmetic sees no narrow dtype.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// Throws unless `accepts` holds for the dtype. The message lists the dtypes for which it does.
void check_dtype(const TensorMeta& meta, bool (*accepts)(const internal::DTypeInfo&));
// Any dtype but bool.
void check_number(const TensorMeta& meta);
void check_float(const TensorMeta& meta);
// A dtype that can hold indices.
void check_index(const TensorMeta& meta);
void check_same_dtype(const TensorMeta& a, const TensorMeta& b);
void check_rank_at_least(const TensorMeta& meta, int64_t rank);
// If operand `index` is present, it must have `like`'s dtype and these sizes.
void check_optional(Operands in, size_t index, std::string_view name, const TensorMeta& like,
                    const Shape& sizes);

// The axes in [0, rank), in the given order. Throws if one repeats.
std::vector<size_t> distinct_axes(std::span<const int64_t> axes, int64_t rank);

// One fresh result.
Metas dense_result(DType dtype, Shape sizes);

}  // namespace revenant::ops
