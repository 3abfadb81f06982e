#pragma once

#include <optional>

namespace revenant {

// How a model runs on a GPU. Other devices ignore it.
struct CudaOptions {
  // These two trade exactness for speed. One that is not set follows cuda::allow_tf32() or
  // cuda::allow_approximate_gates(), as of when each plan is made.
  std::optional<bool> tf32 = std::nullopt;
  std::optional<bool> approximate_gates = std::nullopt;

  // The paths below keep results exact. Each is off until it has been run on a GPU; see
  // docs/cuda.md.

  // Revenant's own recurrent kernel, at the sizes at which it should beat cuDNN.
  bool persistent_kernel = false;
  // One kernel for each chain of elementwise ops, and for a bias with its activation.
  bool fusion = false;
  // Branches and loops in plans, so that step() takes models that have them.
  bool control_flow = false;
  // A prepared step is one launch of a CUDA graph.
  bool graphs = false;
  // StreamPool takes the model.
  bool pools = false;
};

}  // namespace revenant
