// Runs the kernels' own code on the host: every thread of every block, with their barriers, shared
// memory and shuffles.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>

namespace revenant::cuda::testing {

struct GridShape {
  int blocks;
  int threads;
  size_t shared_bytes;
  bool is_cooperative;
};

struct HostKernel {
  std::string_view name;
  // Takes a copy of the launch's parameters, and gives what runs the grid.
  std::function<void()> (*bind)(void** parameters, const GridShape& shape);
};

// Null if there is none.
const HostKernel* find_kernel(std::string_view name);

}  // namespace revenant::cuda::testing
