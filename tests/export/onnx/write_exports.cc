// Writes each traced case under a folder, for tests/interop/onnx_exports.py to check on ONNX
// Runtime.
#include <filesystem>
#include <iostream>

#include "revenant/base/text.h"
#include "revenant/export/onnx/onnx.h"
#include "revenant/tests/export/onnx/traced_cases.h"
#include "revenant/weights/tensor_file.h"

int main(int argc, char** argv) {
  using revenant::text;
  if (argc != 2) {
    std::cerr << "usage: write_exports FOLDER\n";
    return 2;
  }
  for (const auto& [name, make] : revenant::onnx_test::traced_cases()) {
    const std::filesystem::path folder = std::filesystem::path(argv[1]) / name;
    std::filesystem::create_directories(folder);
    const auto [program, samples] = make();
    save_onnx(program, folder / "model.onnx");
    for (size_t i = 0; i < samples.size(); ++i) {
      save_tensors(samples[i].inputs, folder / text(i, ".inputs.safetensors"));
      if (samples[i].expected.empty()) continue;
      save_tensors(samples[i].expected, folder / text(i, ".expected.safetensors"));
    }
  }
  return 0;
}
