#include "revenant/runtime/plan/obstacle.h"

namespace revenant::plan {

Outcome attempt(absl::FunctionRef<void()> work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    Obstacle::Kind kind = Obstacle::Kind::kRefused;
    if (error.kind() == ErrorKind::kArgument || error.kind() == ErrorKind::kGuard)
      kind = Obstacle::Kind::kWrongSizes;
    if (error.kind() == ErrorKind::kSymbolic) kind = Obstacle::Kind::kNeedsNumber;
    return Obstacle{kind, error.what(), error.kind()};
  }
}

}  // namespace revenant::plan
