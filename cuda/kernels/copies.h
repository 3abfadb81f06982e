// The copies that a queue makes with kernels.
#pragma once

#include "revenant/cuda/kernels/elements.h"

namespace revenant::cuda::kernels {

REVENANT_DEVICE void run(const WriteBytes& op, int64_t item) {
  write(op.out, item, op.bytes[item]);
}

REVENANT_DEVICE void run(const MoveRows& op, int64_t item) {
  const int64_t piece = item / op.run_length;
  Array own = op.batch;
  own.data = read<void*>(op.rows, piece % op.row_count);
  const int64_t place = op.offset + piece / op.row_count * op.run_length + item % op.run_length;
  if (op.is_to_batch) return move(op.batch, item, own, place);
  move(own, place, op.batch, item);
}

}  // namespace revenant::cuda::kernels
