// Model files of any format.
#pragma once

#include <string>

#include "revenant/graph/program.h"

namespace revenant::cli {

// Whether the file's content is that of a .rvn, ONNX or .nam model.
bool is_model(const std::string& path);

// Whether the extension is .rvn or .onnx.
bool names_model(const std::string& path);

// Writes the format that the extension names.
void save_model(const Program& program, const std::string& path);

}  // namespace revenant::cli
