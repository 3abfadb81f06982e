// Opening a model file of any format.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "revenant/export/rvn.h"
#include "revenant/graph/program.h"

namespace revenant {

// The program in a .rvn, ONNX or .nam file. The content tells the format, whatever the file is
// called.
Program load_model(const std::filesystem::path& path, const LoadOptions& options = {});

// The same from memory, which must outlive the program unless a Model has been made from it.
Program load_model(std::span<const std::byte> bytes, const LoadOptions& options = {});

}  // namespace revenant
