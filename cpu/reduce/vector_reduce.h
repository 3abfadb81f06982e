// The float32 loops of reductions, softmax and normalisation. Sums are accurate at any length.
#pragma once

#include <cstdint>

#include "revenant/tensor/ops/reductions.h"

namespace revenant::cpu {

// `count` lines of `length` values each. Lengths and counts are at least 1.
struct Lines {
  int64_t count;
  int64_t length;
  // Between lines if their values are contiguous; between values if the lines adjoin.
  int64_t stride;
};

// Writes one value per line, `out_stride` apart; adjoining lines need an `out_stride` of 1.
using ReduceFunction = void (*)(float* out, int64_t out_stride, const float* x, const Lines& lines);

// Contiguous rows to normalise. The weight and bias have one value per column, or are null.
struct LayerNormRows {
  float* out;
  const float* x;
  const float* weight;
  const float* bias;
  // One value per row, or null.
  float* mean;
  float* inverse_deviation;
  int64_t rows;
  int64_t columns;
  double eps;
};

// out = (x - mean) * scale + bias, where those three step by 1 along either rows or columns.
struct AffineRows {
  float* out;
  const float* x;
  const float* mean;
  const float* scale;
  const float* bias;
  int64_t out_stride;
  int64_t x_stride;
  int64_t parameter_stride;  // Between rows.
  int64_t rows;
  int64_t columns;
};

using AffineFunction = void (*)(const AffineRows& rows);

// Each is for the best target that this CPU supports.

// Null for a kind that has no vector loop.
ReduceFunction vector_reducer(ops::Reduce::Kind kind, bool lines_adjoin);
// Along the middle axis of a contiguous [outer, length, inner].
void vector_softmax(float* out, const float* x, int64_t outer, int64_t length, int64_t inner,
                    bool log);
void vector_layer_norm(const LayerNormRows& rows);
AffineFunction vector_affine(bool by_row);

}  // namespace revenant::cpu
