// The least that ships a model: loads a .rvn file and steps it over raw float32 from standard
// input. Usage: stream MODEL.rvn < frames.f32 > results.f32 The model has one input and one output.
// Any size that it leaves open is taken as 1.
#include <cstdio>
#include <vector>

#include "revenant/export/rvn.h"
#include "revenant/runtime/session.h"

int main(int argc, char** argv) try {
  namespace rv = revenant;
  if (argc != 2) throw std::invalid_argument("expected one argument, a .rvn file");
  const rv::Model model(rv::load(argv[1]).to(rv::kCpu));
  const std::vector<rv::TensorInfo> inputs = model.program().inputs();
  if (inputs.size() != 1 || !inputs[0].sizes || model.program().outputs().size() != 1) {
    throw std::invalid_argument(
        "expected a model with one input of known rank and one output, apart from its state");
  }
  rv::Shape sizes = *inputs[0].sizes;
  size_t frame_size = 1;
  for (rv::Dim& size : sizes) {
    if (size.is_symbolic()) size = 1;
    frame_size *= static_cast<size_t>(size.value());
  }
  rv::Session session(model);
  session.prepare({sizes});
  size_t result_size = 1;
  for (const int64_t size : session.output_sizes(0)) result_size *= static_cast<size_t>(size);

  std::vector<float> frame(frame_size);
  std::vector<float> result(result_size);
  while (std::fread(frame.data(), frame_size * sizeof(float), 1, stdin) == 1) {
    const rv::Status status = session.step({frame}, {result});
    if (status != rv::Status::kOk) throw std::runtime_error(std::string(to_string(status)));
    if (std::fwrite(result.data(), sizeof(float), result_size, stdout) != result_size)
      throw std::runtime_error("cannot write");
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "stream: %s\n", error.what());
  return 1;
}
