#include "revenant/tensor/cuda_paths.h"

#include <algorithm>
#include <vector>

#include "revenant/base/text.h"

namespace revenant {

void choose_cuda_paths(std::span<const std::string> names, CudaOptions& options) {
  std::vector<std::string> known{"all", "none"};
  for (const CudaPath& path : kCudaPaths) known.emplace_back(path.name);
  for (const std::string& name : names) {
    if (std::ranges::count(known, name) == 0)
      refuse("expected a CUDA path (", quote_all(known), "), but got ", quote(name));
  }
  for (const CudaPath& path : kCudaPaths) {
    options.*path.is_on = std::ranges::any_of(
        names, [&](const std::string& name) { return name == "all" || name == path.name; });
  }
}

}  // namespace revenant
