// The inputs that the fuzzers start from. Revenant or its tests write them all, but for PyTorch's
// checkpoints.
#pragma once

#include <string>
#include <vector>

namespace revenant::fuzz {

std::vector<std::string> checkpoint_seeds();
std::vector<std::string> numpy_seeds();
std::vector<std::string> safetensors_seeds();
std::vector<std::string> rvn_seeds();
std::vector<std::string> size_seeds();
std::vector<std::string> onnx_seeds();
std::vector<std::string> nam_seeds();

}  // namespace revenant::fuzz
