// The optional paths of CudaOptions by name, for the command and for Python. Internal.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>

#include "revenant/tensor/cuda_options.h"

namespace revenant {

struct CudaPath {
  std::string_view name;
  bool CudaOptions::* is_on;
};

inline constexpr std::array<CudaPath, 5> kCudaPaths{{
    {"persistent_kernel", &CudaOptions::persistent_kernel},
    {"fusion", &CudaOptions::fusion},
    {"control_flow", &CudaOptions::control_flow},
    {"graphs", &CudaOptions::graphs},
    {"pools", &CudaOptions::pools},
}};

// Turns the named paths on, and the others off. "all" and "none" are names too.
void choose_cuda_paths(std::span<const std::string> names, CudaOptions& options);

}  // namespace revenant
