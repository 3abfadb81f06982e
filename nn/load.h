#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "revenant/nn/module.h"
#include "revenant/weights/tensor_file.h"

namespace revenant::nn {

struct LoadWeightsOptions {
  // What stands before the module's names in the file, such as "state_dict.". By default it is
  // found, and an error lists the candidates if there are several.
  std::optional<std::string> prefix = std::nullopt;
  // If false, missing and unexpected names are reported instead of refused.
  bool strict = true;
  // Gives the module's name for each of the file's, which comes without the prefix and without
  // "module." and "_orig_mod." before it. "" drops the tensor.
  std::function<std::string(const std::string&)> rename = nullptr;
};

// Loads a tensor file into `module`, as load_state_dict does, reading only what the module needs.
// Fake parameters keep the memory that the file was read into. A parameter that was pruned or
// weight-normed is computed; any other tensor that extends its name is refused, even if not strict.
LoadReport load(Module& module, const std::filesystem::path& path,
                const LoadWeightsOptions& options = {});
LoadReport load(Module& module, const TensorFile& file, const LoadWeightsOptions& options = {});

}  // namespace revenant::nn
