#include <cstdlib>

#include "revenant/runtime/interpreter.h"
#include "tests/streaming/random_layers.h"

namespace revenant::test {
namespace {

struct Tally {
  int equal = 0;
  int refused = 0;
};

template <typename Action>
auto unless_refused(const Action& action, std::string* why = nullptr)
    -> std::optional<decltype(action())> {
  try {
    return action();
  } catch (const Error& error) {
    // Only a stated refusal counts. Anything else is a fault.
    if (why != nullptr && error.kind() != ErrorKind::kGuard &&
        error.kind() != ErrorKind::kUnsupported)
      throw;
    if (why != nullptr) *why = error.what();
    return std::nullopt;
  }
}

void try_signals(RandomLayers& random, const Program& offline, const Program& program,
                 Tally& signals) {
  const StreamingInfo info = streaming_info(program).value();
  Session session{Model(program)};
  const int64_t batch = random.between(1, 2);
  for (const int64_t longest : {int64_t{3}, info.lookahead + 1, int64_t{40}, int64_t{300}}) {
    const Tensor x = randn({batch, kChannels, random.between((longest + 1) / 2, longest)});
    SCOPED_TRACE(testing::Message() << "length " << x.size(2));
    const int64_t most = random.between(0, 1) == 0 ? 3 : 50;
    const auto expected = unless_refused([&] { return Interpreter(offline).run({x}); });
    std::string why;
    const auto got = unless_refused(
        [&] { return streamed(session, info, {x}, [&] { return random.between(0, most); }); },
        &why);
    session.reset();
    if (!expected) {
      EXPECT_FALSE(got) << "the offline model refuses this signal";
    } else if (got) {
      EXPECT_TRUE(close(*got, *expected, 1e-4));
      ++signals.equal;
    } else {
      EXPECT_LT(longest, 300) << why;
      ++signals.refused;
    }
  }
}

TEST(StreamingProperty, RandomModelsInRandomBlocksGiveTheOfflineResult) {
  const char* wanted = std::getenv("REVENANT_RANDOM_MODELS");  // NOLINT(concurrency-mt-unsafe)
  const uint32_t count = wanted != nullptr ? static_cast<uint32_t>(std::stoul(wanted)) : 250;
  Tally models;
  Tally signals;
  std::string refusals;
  for (uint32_t seed = 0; seed < count; ++seed) {
    RandomLayers random(seed);
    const Layer forward = random.chain(random.between(1, 4));
    SCOPED_TRACE(testing::Message() << "seed " << seed << ": " << random.description());
    const Program offline = traced(forward);
    std::string why;
    try {
      const auto program = unless_refused([&] { return streaming(offline, "x", 2); }, &why);
      ++(program ? models.equal : models.refused);
      if (program) try_signals(random, offline, *program, signals);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
    if (!why.empty()) refusals += random.description() + why + "\n";
  }
  std::cout << refusals << models.equal << " models stream and " << models.refused
            << " are refused; " << signals.equal << " signals are equal and " << signals.refused
            << " are refused\n";
  EXPECT_GT(models.equal, 19 * models.refused);
  EXPECT_GT(signals.equal, 9 * signals.refused);
}

}  // namespace
}  // namespace revenant::test
