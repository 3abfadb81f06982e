// Takes a PyTorch checkpoint to a saved model, and streams frames through that model in blocks.
#include <iostream>

#include "revenant/examples/beats/beatnet.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/fake/fake_mode.h"
#include "revenant/nn/load.h"
#include "revenant/runtime/session.h"
#include "revenant/weights/tensor_file.h"

namespace revenant {
namespace {

Program export_beatnet(const std::string& checkpoint, int64_t batch) {
  // On fake storage nothing is allocated or initialised. The weights come straight from the file.
  BeatNet model = [&] {
    const FakeMode fake;
    return BeatNet(batch);
  }();
  nn::load(model, checkpoint);
  return trace(model, {Input("frames", {batch, Dim("time"), BeatNet::kFeatures})});
}

// The blocks grow, to show that their size does not matter: the session carries the state.
Tensor run_in_blocks(const Program& program, const Tensor& frames) {
  Session session{Model(program)};
  Tensors blocks;
  for (int64_t start = 0, length = 1; start < frames.size(1); start += length++) {
    blocks.push_back(session.run({slice(frames, 1, start, start + length)})[0]);
  }
  return cat(blocks, 2);
}

void track_beats(const std::string& checkpoint, const std::string& inputs, const std::string& model,
                 const std::string& outputs) {
  const Tensor frames = TensorFile(inputs).read("frames");
  save(export_beatnet(checkpoint, frames.size(0).value()), model);
  const Tensor logits = run_in_blocks(load(model), frames);
  save_tensors({{"logits", logits}}, outputs);
  std::cout << logits << '\n';
}

}  // namespace
}  // namespace revenant

int main(int argc, char** argv) {
  if (argc != 5) {
    std::cerr << "usage: beats CHECKPOINT FRAMES MODEL.rvn LOGITS.safetensors\n"
                 "FRAMES is a tensor file with 'frames', of shape [batch, time, 272].\n";
    return 2;
  }
  try {
    revenant::track_beats(argv[1], argv[2], argv[3], argv[4]);
  } catch (const revenant::Error& error) {
    std::cerr << "beats: " << error.what() << '\n';
    return 1;
  }
}
