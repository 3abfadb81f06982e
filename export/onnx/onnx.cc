#include "revenant/export/onnx/onnx.h"

#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/export/onnx/import/importer.h"
#include "revenant/graph/program_access.h"
#include "revenant/graph/streaming/pipeline.h"
#include "revenant/runtime/parts.h"
#include "revenant/tensor/dispatch.h"

namespace revenant {

Program load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  parts::link_all();
  const RealMode real;
  return in_file(path, [&] {
    return onnx::import_model(onnx::read_model(InputFile(path), path, !options.weights));
  });
}

Program load_onnx(std::span<const std::byte> bytes, const OnnxOptions& options) {
  parts::link_all();
  const RealMode real;
  return in_file("ONNX model in memory", [&] {
    return onnx::import_model(onnx::read_model(InputFile(bytes), {}, !options.weights));
  });
}

void save_onnx(const Program& program, const std::filesystem::path& path) {
  parts::link_all();
  const RealMode real;
  in_file(path, [&] {
    const graph::Graph& graph = graph_of(program);
    onnx::write_model(onnx::export_model(graph.streaming && program.missing_weights().empty()
                                             ? make_program(graph::streaming::single_step(graph))
                                             : program),
                      path);
  });
}

}  // namespace revenant
