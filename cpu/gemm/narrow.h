// Sums of products whose result has a few columns, on raw memory.
#pragma once

#include <cstdint>
#include <span>

namespace revenant::cpu {

// A left operand: each row has `groups` runs of `run` neighbouring floats.
struct NarrowInput {
  const float* data;
  int64_t row_stride;
  int64_t group_stride;
  int64_t groups;
  int64_t run;
};

struct NarrowLayer {
  enum class Activation : uint8_t { kNone, kRelu, kLeakyRelu, kSigmoid, kTanh };

  // For each strip of NarrowKernel::strip_width columns: the bias, then a row for each float of
  // the inputs' rows. Aligned to 64 bytes.
  const float* weights = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  Activation activation = Activation::kNone;
  float slope = 0;
};

// Each matrix is dense. The addend may be null, and so may both totals.
struct NarrowRows {
  int64_t count;
  const float* addend;
  float* out;
  const float* total;
  float* new_total;
};

using NarrowProduct = void (*)(const NarrowLayer& layer, std::span<const NarrowInput> inputs,
                               const NarrowRows& rows);

struct NarrowKernel {
  int64_t strip_width;
  NarrowProduct multiply;
};

// The best one for this CPU and so many columns.
NarrowKernel narrow_kernel(int64_t columns);

}  // namespace revenant::cpu
