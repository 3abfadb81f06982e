// Checks that many shape rules share.
#pragma once

#include "revenant/tensor/op.h"

namespace revenant::ops {

// float32, float64, int64, int32, uint8 or bool.
void check_arithmetic(const TensorMeta& meta);
// The same, without bool.
void check_number(const TensorMeta& meta);
// float32 or float64.
void check_float(const TensorMeta& meta);
// int64 or int32.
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
