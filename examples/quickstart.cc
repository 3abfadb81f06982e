// Builds a model with no weights and no GPU, exports it, gives it weights, and runs the saved file.
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <string>

#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"

namespace revenant {
namespace {

struct Tagger : nn::Module {
  nn::LSTM& lstm = add("lstm", nn::LSTM(40, 128, {.num_layers = 2, .batch_first = true}));
  nn::Linear& head = add("head", nn::Linear(128, 12));

  Tensor forward(const Tensor& frames) {
    lstm.flatten_parameters();
    return head(lstm(frames).output);
  }
};

Program export_for_cuda() {
  const FakeMode fake;
  Tagger model;
  model.to(kCuda);
  std::cout << "1. Built on fake cuda. Its weights would take " << fake.live_bytes(kCuda)
            << " bytes.\n\n";
  try {
    model.head.weight.data_ptr();
  } catch (const Error& error) {
    std::cout << "2. They have no address:\n" << error.what() << "\n\n";
  }
  return trace(model, {Input("frames", {Dim("batch"), Dim("time"), 40}, kCuda)});
}

int run() {
  const Program program = export_for_cuda();
  std::cout << "3. Exported:\n" << program << '\n';

  Tagger trained;  // Stands for weights from a checkpoint.
  const auto path =
      std::filesystem::temp_directory_path() / ("tagger-" + std::to_string(getpid()) + ".rvn");
  save(program.with_weights(trained.state_dict()), path);
  std::cout << "4. Given weights, and saved in " << std::filesystem::file_size(path)
            << " bytes.\n\n";

  Session session(Model(load(path).to(kCpu)));
  std::filesystem::remove(path);
  const Tensor frames = randn({3, 50, 40});
  const double difference = max_abs_difference(session.run({frames})[0], trained.forward(frames));
  std::cout << "5. Loaded and run on the CPU. Largest difference from eager: " << difference
            << '\n';
  return difference < 2e-5 ? 0 : 1;
}

}  // namespace
}  // namespace revenant

int main() { return revenant::run(); }
