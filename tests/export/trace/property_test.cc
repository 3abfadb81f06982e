#include "revenant/tests/support/random_module.h"
#include "tests/export/trace/exporting.h"

namespace revenant::test {
namespace {

TEST(RandomModules, EagerExportedAndReloadedAgreeOrAGuardRefuses) {
  int agreed = 0;
  int refused = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    RandomModule module(seed);
    const Tensor example = zeros({1 + seed % 2, 1 + seed % 7, RandomModule::kFeatures});
    const Program program =
        trace(module, {Input("x", example, {{0, Dim("batch")}, {1, Dim("time")}})});
    Interpreter exported(program);
    Interpreter loaded(reloaded(program));
    for (const auto& [batch, time] : {std::pair{2, 5}, {1, 1}, {3, 4}, {1, 9}, {4, 2}}) {
      const Tensor x = randn({batch, time, RandomModule::kFeatures});
      Tensors results;
      try {
        results = exported.run({x});
      } catch (const Error& error) {
        ASSERT_EQ(error.kind(), ErrorKind::kGuard) << "seed " << seed << ": " << error.what();
        ++refused;
        continue;
      }
      ASSERT_TRUE(close(results, module.forward(x))) << "seed " << seed << '\n' << program;
      ASSERT_TRUE(close(loaded.run({x}), results, 0)) << "seed " << seed;
      ++agreed;
    }
  }
  EXPECT_GT(agreed, 5 * refused);
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace revenant::test
