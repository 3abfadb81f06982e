// Finding the files that hold a model's external data. Internal.
#pragma once

#include <filesystem>
#include <string>

#include "revenant/weights/file_io.h"

namespace revenant::onnx {

// Opens `location`. Throws unless, once links are followed, it lies in or below `folder`.
InputFile open_external_data(const std::filesystem::path& folder, const std::string& location);

}  // namespace revenant::onnx
