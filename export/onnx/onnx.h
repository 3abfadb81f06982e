// Reading and writing ONNX files.
#pragma once

#include <cstddef>
#include <filesystem>
#include <span>

#include "revenant/graph/program.h"

namespace revenant {

// For load_onnx.
struct OnnxOptions {
  // If false, large weights are fake and unread, for a program that is only looked at.
  bool weights = true;
};

// The program in an ONNX file. External data must lie beside or below it, or, if `path` is a link,
// the file that it leads to. A model that cannot run is refused with one list of all its
// unsupported operators and dtypes.
Program load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

// The same from memory, which need not outlive the call. External data is refused.
Program load_onnx(std::span<const std::byte> bytes, const OnnxOptions& options = {});

// Writes `program`, whose state becomes inputs and outputs. Weights that would take the file past
// 2 GB go to a file beside it. After a failure, `path` is as it was.
void save_onnx(const Program& program, const std::filesystem::path& path);

}  // namespace revenant
