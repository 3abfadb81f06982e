#pragma once

#include <cstddef>
#include <cstdint>

#include "revenant/base/thread_pool.h"
#include "revenant/tensor/cuda_options.h"
#include "revenant/tensor/weight_precision.h"

namespace revenant::plan {

// What all of a model's plans are made and run with. ModelOptions and Budget explain each.
struct Options {
  WeightPrecision precision = WeightPrecision::kFloat32;
  ThreadPool* pool = nullptr;
  size_t max_plans = 1;
  int64_t memory_bytes = INT64_MAX;
  int64_t loop_iterations = INT64_MAX;
  CudaOptions cuda = {};
};

}  // namespace revenant::plan
