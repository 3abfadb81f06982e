// Writes an ONNX model that adds 0, 1, ... 999 to its input, with those weights in PATH.data.
#include "revenant/export/onnx/emit/exporter.h"
#include "revenant/export/onnx/format/file.h"
#include "revenant/export/trace.h"
#include "revenant/nn/module.h"
#include "revenant/tensor/functions.h"

namespace rv = revenant;

struct Ramp : rv::nn::Module {
  rv::Tensor& ramp = add_parameter("ramp", rv::arange(1000).to(rv::kFloat32));

  rv::Tensor forward(const rv::Tensor& x) { return x + ramp; }
};

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  Ramp module;
  rv::onnx::write_model(rv::onnx::export_model(rv::trace(module, {rv::Input("x", {1})})), argv[1],
                        /*max_inline_bytes=*/0);
}
