// Why a node, or a whole signature, has no plan.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/functional/function_ref.h"
#include "revenant/tensor/error.h"

namespace revenant::plan {

struct Obstacle {
  enum class Kind : uint8_t {
    kWrongSizes,        // A rule or a guard refuses these sizes. Others may do.
    kRefused,           // Any other error, such as a budget that is passed.
    kDependsOnData,     // Only running tells some size.
    kNeedsNumber,       // A rule cannot take a size that varies.
    kTooMuchWork,       // A size would take too long to work out for every length.
    kControlOnDevice,   // A branch or a loop, for a backend that does not run them.
    kIrregularControl,  // A branch or a loop whose operands or carried values do not fit a plan.
  };

  Kind kind = Kind::kRefused;
  std::string reason;  // Names the node, if there is one.
  // What a caller who needs the plan is told.
  ErrorKind error = ErrorKind::kUnsupported;

  [[noreturn]] void raise() const { throw Error(error, reason); }
};

// Nothing if all went well.
using Outcome = std::optional<Obstacle>;

// Shape rules, guards and kernels refuse by throwing. This is the one place where the planner
// catches, so that all else decides on an Obstacle's kind.
Outcome attempt(absl::FunctionRef<void()> work);

}  // namespace revenant::plan
