#include "revenant/cli/model_file.h"

#include "revenant/cli/terminal.h"
#include "revenant/export/nam/nam.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/export/rvn/format.h"
#include "revenant/graph/program_access.h"
#include "revenant/weights/identify.h"
#include "revenant/weights/safetensors.h"

namespace revenant::cli {

bool is_model(const std::string& path) {
  return in_file(path, [&] {
    const InputFile file(path);
    const FileKind kind = identify(file);
    if (kind == FileKind::kJson) return nam::is_nam(file);
    if (kind != FileKind::kSafetensors) return kind == FileKind::kOnnx;
    return safetensors::read_header(file).metadata.contains(rvn::kVersionKey);
  });
}

bool names_model(const std::string& path) {
  return extension_of(path) == ".rvn" || extension_of(path) == ".onnx";
}

void save_model(const Program& program, const std::string& path) {
  if (!names_model(path)) {
    refuse(printable(path), ": a model is written to a .rvn or .onnx file, but the extension is ",
           quote(extension_of(path)));
  }
  if (extension_of(path) == ".rvn") {
    save(program, path);
  } else {
    save_onnx(program, path);
    for (const graph::State& state : graph_of(program).states) {
      if (state.growth)
        note(
            text("ONNX has no bound for state ", quote(state.name), "; only a .rvn file keeps it"));
    }
  }
}

}  // namespace revenant::cli
