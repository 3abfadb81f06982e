#include "revenant/export/load_model.h"

#include "revenant/base/file_io.h"
#include "revenant/export/nam/nam.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/weights/identify.h"

namespace revenant {
namespace {

template <typename Source>
Program load_any(const Source& source, const std::filesystem::path& name,
                 const LoadOptions& options) {
  const FileKind kind = in_file(name, [&] { return identify(InputFile(source)); });
  if (kind == FileKind::kSafetensors) return load(source, options);
  if (kind == FileKind::kJson)
    return in_file(name, [&] { return nam::load(InputFile(source), options.weights); });
  // Protobuf has no signature, so anything unknown may be ONNX.
  if (kind == FileKind::kOnnx || kind == FileKind::kUnknown)
    return load_onnx(source, {.weights = options.weights});
  bad_format(printable(name.string()),
             ": it is a file of tensors or an archive, not a .rvn or ONNX model. "
             "`revenant export` makes a model of recurrent weights.");
}

}  // namespace

Program load_model(const std::filesystem::path& path, const LoadOptions& options) {
  return load_any(path, path, options);
}

Program load_model(std::span<const std::byte> bytes, const LoadOptions& options) {
  return load_any(bytes, "model in memory", options);
}

}  // namespace revenant
