// Writes a model that adds GAIN times its input to a running total, as ONNX or .rvn by the name.
#include <string>

#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/tensor/functions.h"

int main(int argc, char** argv) {
  namespace rv = revenant;
  if (argc != 2) return 2;
  const auto forward = [](const rv::Tensor& x, const rv::Tensor& gain, const rv::Tensor& total) {
    const rv::Tensor next = total + x * gain;
    return rv::NamedTensors{{"y", next.clone()}, {"next", next}};
  };
  const rv::Program program = rv::trace(
      forward, {rv::Input("x", {1}), rv::Input("gain", rv::Shape{}), rv::Input("total", {1})});
  if (std::string(argv[1]).ends_with(".onnx")) {
    rv::save_onnx(program, argv[1]);
  } else {
    rv::save(program, argv[1]);
  }
}
