#include "revenant/export/onnx/format/external_data.h"

#include <algorithm>

namespace revenant::onnx {
namespace {

namespace fs = std::filesystem;

bool leaves_its_folder(const fs::path& relative) {
  return relative.empty() || relative.is_absolute() || *relative.begin() == "..";
}

fs::path resolved(const fs::path& path) {
  std::error_code error;
  fs::path result = fs::canonical(path, error);
  if (error) fail(ErrorKind::kIo, "cannot be opened: ", error.message());
  return result;
}

}  // namespace

InputFile open_external_data(const fs::path& folder, const std::string& location) {
  if (location.find('\0') != std::string::npos ||
      leaves_its_folder(fs::path(location).lexically_normal())) {
    bad_format("may lie only beside or below the model");
  }
  const fs::path file = resolved(folder / location);
  if (leaves_its_folder(file.lexically_relative(resolved(folder)))) {
    bad_format(
        "is a link that leads out of the model's folder; it may lie only beside or below it");
  }
  return InputFile(file);
}

}  // namespace revenant::onnx
