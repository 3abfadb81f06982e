// Finding the files that hold a model's external data. Internal.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>

#include "revenant/base/file_io.h"

namespace revenant::onnx {

// A model has two folders: the one that its path names and, if that path is a link, the one where
// the file really is. Bazel's runfiles and the Hugging Face cache link the model and its data alike
// from the first to the second.
class ExternalData {
 public:
  explicit ExternalData(std::filesystem::path model) : model_(std::move(model)) {}

  // Throws unless, once links are followed, `location` lies in or below one of those folders.
  InputFile open(const std::string& location);

 private:
  std::filesystem::path model_;
  // Kept open, so that its tensors all come from one version of it. Some models have a file for
  // each tensor, too many to keep them all.
  std::optional<InputFile> last_file_;
  std::string last_location_;
};

}  // namespace revenant::onnx
