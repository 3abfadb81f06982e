#pragma once

#include <memory>

#include "revenant/graph/program.h"
#include "revenant/runtime/budget.h"

namespace revenant {

// Runs a program op by op, as eager code would: on its live weights, with nothing planned.
// For debugging and for reference; Session is the fast way. One thread at a time.
class Interpreter {
 public:
  // Throws if weights are missing, or the program's device is not there or lacks an op.
  explicit Interpreter(const Program& program, const Budget& budget = {});
  ~Interpreter();
  Interpreter(Interpreter&&) noexcept;
  Interpreter& operator=(Interpreter&&) noexcept;

  // Checks the inputs, which are in the program's order, runs once, and carries the state forward.
  // If `intermediates` is given, each module's outputs are appended to it, by module path.
  Tensors run(const Tensors& inputs, NamedTensors* intermediates = nullptr);

  // A copy of the state. One that starts as zeros of unknown size is left out until the first run.
  NamedTensors state() const;
  // Replaces the named states.
  void set_state(const NamedTensors& state);
  // Returns the state to its initial value.
  void reset();

 private:
  struct Body;
  std::unique_ptr<Body> body_;
};

}  // namespace revenant
