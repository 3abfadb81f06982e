#pragma once

#include <cstddef>
#include <memory>

#include "revenant/graph/program.h"
#include "revenant/runtime/budget.h"
#include "revenant/tensor/cuda_options.h"
#include "revenant/tensor/weight_precision.h"

namespace revenant {

class ThreadPool;

// How a model is planned and run.
struct ModelOptions {
  // Fewer bits are less exact. A layer takes them only where they are faster; see plan_info().
  WeightPrecision precision = WeightPrecision::kFloat32;
  // Threads for large ops. You own the pool, and keep it alive. Without one, no thread is used.
  ThreadPool* pool = nullptr;
  // How many plans the model keeps for reuse, besides four times as many for the ranges of lengths
  // that run() meets. A session keeps its own alive regardless.
  size_t max_plans = 8;
  // What one call may use.
  Budget budget = {};
  CudaOptions cuda = {};
};

// A program made ready to run: weights that nothing else can change, and a plan for each signature
// met so far. Cheap to copy. Any number of sessions, on any threads, share one.
class Model {
 public:
  // Throws if weights are missing, or the program's device is not there or lacks an op. Weights
  // that nothing else holds are taken over, and the rest are copied; so move a large program in.
  explicit Model(Program program);
  explicit Model(Program program, const ModelOptions& options);

  // The program as it was given. Each of its weights is a copy, which is made when its values are
  // first read.
  const Program& program() const;

 private:
  friend struct ModelAccess;
  struct Body;
  std::shared_ptr<Body> body_;
};

}  // namespace revenant
