// A plug-in that uses each part of the archive that a host may have a library for.
#include <cstdint>

#include "revenant/export/onnx/onnx.h"
#include "revenant/export/rvn.h"
#include "revenant/export/trace.h"
#include "revenant/nn/nn.h"
#include "revenant/runtime/session.h"
#include "revenant/weights/tensor_file.h"

// The archive's own hwy::SupportedTargets.
int64_t archive_simd_targets() asm("_ZN3hwy16SupportedTargetsEv.revenant");

namespace {

// The running sum of 1, 2 and 3, through a .npz, an ONNX and a .rvn file.
double running_sum() {
  namespace rv = revenant;
  rv::nn::RNN rnn(1, 1, {.nonlinearity = rv::nn::Nonlinearity::kRelu, .bias = false});
  for (const auto& [name, weight] : rnn.named_parameters()) weight.fill_(1);
  rv::save_onnx(rv::trace(rnn, {rv::Input("input", {3, 1})}), "sum.onnx");
  rv::save(rv::load_onnx("sum.onnx"), "sum.rvn");
  rv::save_tensors({{"input", rv::tensor({1.0F, 2.0F, 3.0F}, {3, 1})}}, "input.npz");
  rv::Session session{rv::Model(rv::load("sum.rvn"))};
  return session.run({rv::TensorFile("input.npz").read("input")})[0].to_vector<double>().back();
}

bool refuses_a_bad_model() {
  try {
    revenant::load_onnx("input.npz");
  } catch (const revenant::Error&) {
    return true;
  }
  return false;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) bool plugin_works() {
  return running_sum() == 6 && refuses_a_bad_model();
}

extern "C" __attribute__((visibility("default"))) int64_t plugin_simd_targets() {
  return archive_simd_targets();
}
