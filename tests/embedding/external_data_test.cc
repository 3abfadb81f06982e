// Bazel shows a model and its external data as links, to a build step and to a test alike.
#include "revenant/export/onnx/onnx.h"
#include "revenant/runtime/session.h"
#include "revenant/tests/support/checks.h"

namespace models {
revenant::Program ramp();  // Made by revenant_model.
}

namespace revenant::test {
namespace {

TEST(ExternalData, IsFoundInTheSandboxAndInRunfiles) {
  for (const Program& program : {models::ramp(), load_onnx("tests/embedding/ramp.onnx")}) {
    EXPECT_TRUE(
        close(Session(Model(program)).run({ones({1})})[0], arange(1000).to(kFloat32) + 1, 0));
  }
}

}  // namespace
}  // namespace revenant::test
