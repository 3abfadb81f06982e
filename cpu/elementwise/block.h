// Elementwise work is cut into two-dimensional blocks, and one function does each block.
#pragma once

#include <cstdint>

#include "revenant/cpu/elements.h"
#include "revenant/cpu/loop.h"
#include "revenant/tensor/ops/elementwise.h"

namespace revenant::cpu {

// The strides of a block's result, first operand and second operand, and the op's constants.
struct BlockLayout {
  Offsets<3> column = {};
  Offsets<3> row = {};
  double alpha = 0;
  double beta = 0;
};

// A block has at least one row and one column. Functions of one operand ignore `b`.
using BlockFunction = void (*)(void* out, const void* a, const void* b, int64_t rows,
                               int64_t columns, const BlockLayout& layout);

// Functions for any strides, one element at a time. No integer divisor may be zero.
BlockFunction plain_unary(ops::Unary::Kind kind, DType dtype);
BlockFunction plain_binary(ops::Binary::Kind kind, DType dtype);
BlockFunction plain_cast(DType from, DType to);

// float32 functions for column strides of 1, or of 0 in one operand of two. Null if there is none.
// The result may be an operand.
BlockFunction vector_unary(ops::Unary::Kind kind);
BlockFunction vector_binary(ops::Binary::Kind kind, const BlockLayout& layout);
// The same for a comparison, whose result is bool. Both operands may have a column stride of 0.
BlockFunction vector_comparison(ops::Binary::Kind kind, const BlockLayout& layout);
// Chooses between 4-byte elements along one row of a Where. Null if vectors do not suit the row.
using WhereFunction = void (*)(float* out, const bool* condition, const float* a, const float* b,
                               const LoopAxis<4>& row);
WhereFunction vector_where(const LoopAxis<4>& row);
// Converts contiguous rows between float32 and a dtype that is no larger. Null for other pairs.
BlockFunction vector_cast(DType from, DType to);
// Copies 4-byte elements. Null if vectors do not help with that layout.
BlockFunction vector_copy(int64_t rows, int64_t columns, const BlockLayout& layout);

// The quickest function that copies blocks of exactly this size and layout.
BlockFunction copy_function(DType dtype, int64_t rows, int64_t columns, const BlockLayout& layout);

// The body of a plain function: out = compute(a, b).
template <typename Out, typename In, typename Compute>
void for_each_in_block(void* out, const void* a, const void* b, int64_t rows, int64_t columns,
                       const BlockLayout& layout, const Compute& compute) {
  const Offsets<3> column = layout.column;
  const Offsets<3> row = layout.row;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const auto operand = [&](const void* data, size_t index) {
        return element_at(static_cast<const In*>(data), i * row[index] + j * column[index]);
      };
      Out& result = static_cast<Out*>(out)[i * row[0] + j * column[0]];
      if constexpr (std::is_invocable_v<Compute, In>) {
        result = compute(operand(a, 1));
      } else {
        result = compute(operand(a, 1), operand(b, 2));
      }
    }
  }
}

// One function over all blocks of a result and its operands.
struct BlockLoop {
  // The two innermost loops make the block. The caller then sets `function`.
  BlockLoop(const Loop<3>& nest, DType result, DType operands)
      : rows(nest.axis(1).size),
        columns(nest.axis(0).size),
        layout{nest.axis(0).strides, nest.axis(1).strides},
        result_bytes(static_cast<int>(element_size(result))),
        operand_bytes(static_cast<int>(element_size(operands))),
        single(nest.rank() <= 2 && !nest.empty()),
        loop(nest) {
    if (columns == 1) layout.column = {1, 1, 1};
  }

  void run(void* out, const void* a, const void* b = nullptr) const {
    if (single) return function(out, a, b, rows, columns, layout);
    run_blocks(out, a, b);
  }
  void run_blocks(void* out, const void* a, const void* b) const;

  BlockFunction function = nullptr;
  int64_t rows;
  int64_t columns;
  BlockLayout layout;
  int result_bytes;
  int operand_bytes;
  bool single;
  Loop<3> loop;
};

// A copy from the loop's second tensor to its first.
BlockLoop plan_copy(Loop<3> loop, DType dtype);

// A float32 function of the loop's second and third tensors, stored in its first.
BlockLoop plan_binary(ops::Binary::Kind kind, const Loop<3>& loop);

}  // namespace revenant::cpu
